# Two nodes of eight GPUs, whichever kind is cheaper, with local SSDs for scratch and a bucket for results.
#
#   skyiac compile examples/gcp-distributed.yaml
name: distributed
num_nodes: 2

resources:
  infra: gcp
  accelerators: {A100-80GB: 8, H100: 8}
  volumes:
    - {path: /scratch, storage_type: instance, disk_size: 1500}

file_mounts:
  /results: {name: my-team-results} # Bucket names are global: choose your own.

run: |
  nvidia-smi --list-gpus > "/results/gpus-of-rank-$SKYPILOT_NODE_RANK.txt"
  df -h /scratch
