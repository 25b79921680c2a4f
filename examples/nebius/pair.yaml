# Two nodes on one InfiniBand fabric, which both write to one filesystem. It costs $72 an hour until `skyiac down pair`.
name: pair
num_nodes: 2
resources:
  accelerators: H100:8
volumes:
  /checkpoints: checkpoints
run: |
  nvidia-smi topo -m | tee "/checkpoints/topology-$SKYPILOT_NODE_RANK.txt"
