"""The Pulumi type tokens that every target shares. They stand in users' state, so they never change."""

CLUSTER = "skyiac:index:Cluster"
VOLUME = "skyiac:index:Volume"
AGENT = "skyiac:index:Agent"
JOB = "skyiac:index:Job"
BUCKET = "skyiac:index:Bucket"
RECORD = "skyiac:index:Record"
