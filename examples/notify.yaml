# A message when the job ends, a script at each change of its status, and one before the cluster goes.
#
#   export SKYIAC_NOTIFY_URL=https://hooks.slack.com/services/...    # or Discord's, or your own server's
#   skyiac up examples/notify.yaml
#   skyiac ssh notify -- 'cat ~/events.txt'
#   skyiac down notify
name: notify

resources:
  infra: local

job:
  notify:
    events: [succeeded, failed]

event_callback: echo "$(date +%T) job $JOB_ID $JOB_STATUS" >> ~/events.txt

config:
  hooks:
    - run: sync    # A real task would copy its results to a bucket here.
      events: [stop, down]
      timeout: 60

run: echo training
