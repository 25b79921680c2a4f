name: estimate
extends: ../base.yaml

resources:
  cpus: 1

envs:
  SAMPLES: 200000

job:
  priority: 200
  watch_workdir: true # A commit to code/ runs it again.

run: python estimate.py "$SAMPLES" | tee -a ~/results/pi.txt
