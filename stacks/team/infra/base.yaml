# What the tasks share. It has no `name`, so it is no task itself.
resources:
  infra: local

workdir: code

volumes:
  ~/results: results
