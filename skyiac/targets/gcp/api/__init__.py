"""Google Cloud's REST APIs, for what its Pulumi provider cannot do."""
