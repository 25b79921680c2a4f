# A language model on 0 to 4 spot GPUs, scaled by the requests that are open. An on-demand replica stands in for each
# spot one that is not ready.
#
#   skyiac preview examples/service-spot.yaml    # the cost at the minimum and at the maximum
name: chat

service:
  readiness_probe: /health
  replica_policy:
    min_replicas: 0
    max_replicas: 4
    target_in_flight_per_replica: 16
    dynamic_ondemand_fallback: true

resources:
  infra: gcp
  accelerators: L4:1
  use_spot: true
  ports: 8000

setup: |
  uv venv --python 3.12 ~/venv
  uv pip install --python ~/venv vllm

run: ~/venv/bin/vllm serve Qwen/Qwen2.5-1.5B-Instruct --port "$SKYIAC_SERVICE_PORT"
