# What the tasks in infra/ share.
resources:
  infra: local

workdir: code

volumes:
  ~/results: results
