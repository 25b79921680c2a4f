# With no `run` there is no job: this is a cluster to `skyiac exec` on.
name: workbench
extends: ../base.yaml
