# A job that keeps a core busy and takes more memory than it named, which it may while the node has room.
#
#   skyiac up examples/usage.yaml -d
#   skyiac top usage                       # live; Ctrl-C leaves
#   skyiac top usage --format prometheus
#   skyiac logs usage                      # its last line sums up what the job used
name: usage

resources:
  infra: local
  cpus: 1
  memory: 0.25

# With `accelerators`, this would end the job once they have all stayed below 5% for 10 minutes:
# job:
#   min_gpu_utilization: {percent: 5, window: 10m}

run: |
  python3 - <<'END'
  import time

  batches = []
  for step in range(1, 16):
      batches.append(b"x" * (20 << 20))
      while time.process_time() < step:
          pass
      print(f"step {step}")
  END
