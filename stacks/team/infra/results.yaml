name: results
type: local-dir
infra: local
size: 1Gi
