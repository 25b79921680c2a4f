name: checkpoints
type: nebius-filesystem
infra: nebius/eu-north1
size: 100Gi
