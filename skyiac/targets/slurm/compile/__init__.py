"""Places and lowers clusters and volumes on Slurm."""
