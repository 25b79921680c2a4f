name: site
description: A service from skyiac, in an ordinary Pulumi program.
runtime: python
config:
  replicas:
    type: integer
    default: 2
