name: trainer
description: A cluster and a volume from skyiac, in an ordinary Pulumi program.
runtime: python
config:
  nodes:
    type: integer
