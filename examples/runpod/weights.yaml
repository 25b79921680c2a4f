name: weights
type: runpod-network-volume
infra: runpod/RO/EU-RO-1
size: 50GB
