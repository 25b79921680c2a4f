# A pod in the volume's data centre. It bills until `skyiac down pod`.
name: pod
resources:
  accelerators: RTX4090
  disk_size: 50
volumes:
  /weights: weights
run: |
  python -c "import torch; torch.save(torch.nn.Linear(8, 8).cuda().state_dict(), '/weights/linear.pt')"
