# With no `run` there is no job: this is a cluster to `skyiac exec` on.
name: workbench

resources:
  infra: local

workdir: code

volumes:
  ~/results: results
