config:
  trainer:nodes: 1
