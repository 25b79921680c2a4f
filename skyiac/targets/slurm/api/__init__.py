"""Reaches a Slurm cluster's login node, and through it the nodes of an allocation."""
