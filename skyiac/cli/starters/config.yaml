#
# Settings for every task in this directory and below it.

# Owns the clusters and volumes that are made from here. No other project changes them.
project: PROJECT

# The workflow needs a Pulumi backend that it and your teammates can all reach.
# state:
#   backend: s3://my-bucket/skyiac

# A plan that breaks these rules is refused.
policy:
  # US dollars an hour, for each cluster.
  max_hourly_cost: 40
