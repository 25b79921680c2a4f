config:
  trainer:nodes: 2
