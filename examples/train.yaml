# Trains a small neural network on the CPU, and writes a checkpoint. From the repository's root:
#
#   skyiac up examples/train.yaml
#   skyiac cp train:checkpoints/model.npz .
name: train

resources:
  infra: local
  cpus: 1

workdir: examples/train

envs:
  EPOCHS: 300

setup: pip install --quiet numpy

run: python train.py --epochs "$EPOCHS" --checkpoint checkpoints/model.npz
