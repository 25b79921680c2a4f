# One spot L4 on GCP, with checkpoints on a disk that outlives the cluster. `compile` needs no account:
#
#   skyiac compile examples/gcp-finetune.yaml
#   skyiac up examples/gcp-finetune.yaml
name: finetune

resources:
  infra: gcp/us-central1
  accelerators: L4
  use_spot: true
  ports: 6006
  volumes:
    - {name: finetune-checkpoints, path: /checkpoints, disk_size: 100, disk_tier: medium}

workdir: examples/train

setup: pip install --quiet numpy

run: |
  nvidia-smi
  python train.py --epochs 300 --checkpoint /checkpoints/model.npz
