"""Runs a cluster inside a Slurm allocation, with its files on the shared filesystem."""
