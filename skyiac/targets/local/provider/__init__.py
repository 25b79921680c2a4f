"""Nodes and volumes on this machine."""
