"""Nodes and volumes on the hosts of an SSH pool."""
