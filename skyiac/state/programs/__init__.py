"""Reads the clusters and volumes in users' own Pulumi programs. skyiac changes none of their stacks."""
