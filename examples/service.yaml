# Two replicas of a small embedding model, behind a front that asks for a token. It runs on this machine.
#
#   url=$(skyiac up examples/service.yaml -y)
#   curl $url/v1/embeddings -H "Authorization: Bearer $(skyiac status embed --token)" -d '{"input": ["a cat"]}'
#   skyiac up examples/service.yaml -y --env MODEL=no/such-model    # fails, and the first version serves on
#   skyiac down embed
name: embed

service:
  readiness_probe:
    path: /v1/embeddings
    post_data: {input: [ready]}
  replicas: 2

resources:
  infra: local
  ports: 8000

workdir: examples/embed

envs:
  MODEL: Xenova/all-MiniLM-L6-v2

setup: |
  python3 -m venv ~/venv
  ~/venv/bin/pip install --quiet huggingface_hub onnxruntime "tokenizers<1"

run: ~/venv/bin/python server.py "$MODEL" "$SKYIAC_SERVICE_PORT"
