# A job group: a server and a client that start together, each on a cluster of its own.
#
#   skyiac up examples/job-group.yaml
#
# The client finds the server by name. Once the client has ended, the server is cancelled and both clusters are removed.
# `--infra k8s` or `--infra gcp` runs the same file there.
name: rollouts
execution: parallel
primary_tasks: [client]
termination_delay: 2s
---
name: server
resources:
  infra: local
run: |
  echo "a prompt" >prompt.txt
  python3 -m http.server 8731 --bind "$SKYPILOT_NODE_IPS"
---
name: client
resources:
  infra: local
run: |
  curl --silent --fail --retry 30 --retry-delay 1 --retry-connrefused --noproxy '*' \
    "http://server-0.$SKYPILOT_JOBGROUP_NAME:8731/prompt.txt"
