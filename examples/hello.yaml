# The smallest useful task. Run it with: skyiac up examples/hello.yaml
name: hello

resources:
  infra: local

envs:
  WHO: world

setup: |
  echo "setup runs once on each node"

run: |
  echo "Hello, $WHO, from rank $SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES"
