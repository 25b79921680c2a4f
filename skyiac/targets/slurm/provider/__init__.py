"""The plugin's resources for Slurm."""
