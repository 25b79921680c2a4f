project: research

# A team needs a backend that all its members and its CI can reach:
# state: {backend: "s3://BUCKET/skyiac"}

policy:
  max_hourly_cost: 40
  schema: policy.schema.json

environments:
  dev:
    policy: {max_hourly_cost: 5}
    tasks:
      estimate: {envs: {SAMPLES: 1000}}
  prod: {}
