"""Pulumi components for clusters and volumes."""
