# A whole experiment on this machine: data, a grid of which two jobs fail, their retry, the best result, and its log afterwards.
#
#   export SKYIAC_NOTIFY_URL=https://hooks.slack.com/services/...    # or Discord's, or your own server's
#   skyiac up examples/sweep.yaml
#   skyiac exec sweep -d --secret SKYIAC_NOTIFY_URL --grid LR=0.01,0.1,0.5 --grid SEED=0,1 --max-parallel 2 -- python3 train.py
#   skyiac wait sweep --sweep 2                            # exits with 100
#   skyiac retry sweep --failed -d
#   skyiac exec sweep --after 2-7 -- python3 collect.py    # a job that was retried stands for its retry
#   skyiac cp 'sweep:results/*.txt' results
#   skyiac down sweep
#   skyiac jobs sweep
#   skyiac logs sweep --name '*collect.py'
name: sweep

resources:
  infra: local

workdir: examples/sweep

run: python3 prepare.py
