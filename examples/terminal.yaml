# A terminal on reserved resources, and files from the nodes that jobs ran on. From the repository's root:
#
#   skyiac up examples/terminal.yaml -d
#   skyiac exec terminal -it --cpus 1                   # a shell; `exit` frees the CPU
#   skyiac exec terminal -it examples/terminal.yaml --env PYTHONBREAKPOINT=pdb.set_trace
#   skyiac exec terminal examples/terminal.yaml --name fit --grid RATE=0.2,0.3,0.4
#   skyiac cp 'terminal:runs/*/loss.txt' results --name fit    # results/RATE/loss.txt
name: terminal

resources:
  infra: local

envs:
  RATE: 0.1
  PYTHONBREAKPOINT: 0  # `breakpoint()` does nothing.

run: |
  mkdir -p "runs/$RATE"
  python3 -c '
  import os, pathlib
  rate, weight = os.environ["RATE"], 1.0
  for step in range(10):
      weight -= float(rate) * 2 * weight
  breakpoint()
  pathlib.Path("runs", rate, "loss.txt").write_text(f"{weight ** 2}\n")
  '
