"""Kubernetes: each cluster is a StatefulSet."""
