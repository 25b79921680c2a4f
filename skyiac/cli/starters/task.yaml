#
# A task: the machines that it needs, and what runs on them. Its cluster is named after this file.
#
#   skyiac preview FILE   Shows what would change, and what it would cost.
#   skyiac up FILE        Does that, and follows the job.
#   skyiac down NAME      Ends the cluster.

resources:
  # Also k8s, ssh/POOL, gcp, nebius or runpod. Leave it out for the cheapest that you have set up.
  infra: local
  # accelerators: H100:8
  # cpus: 8+
  # memory: 32+
  # use_spot: true
  # Ends the cluster once it is idle, even if your laptop is shut.
  # autostop: {idle_minutes: 30, down: true}

# num_nodes: 2

# Copied to ~/sky_workdir on each node, without what .gitignore names. The path starts where you run skyiac.
# workdir: .

# What must outlive the cluster goes on a volume, which `skyiac volumes apply` makes.
# volumes:
#   ~/checkpoints: my-volume

# Override one with `--env WHO=you`.
envs:
  WHO: world

# Give the value with `--secret HF_TOKEN`, which reads it from your environment.
# secrets:
#   HF_TOKEN: null

job:
  # From 0 to 1000. Lower runs first.
  priority: 500
  # max_runtime: 2h
  # A more urgent job may stop this one, which then runs again.
  # preemptible: true

# Runs once on each node, and again after an edit.
setup: |
  echo "Install what the job needs here."

# Runs on each node.
run: |
  echo "Hello, $WHO, from node $SKYPILOT_NODE_RANK of $SKYPILOT_NUM_NODES."
