"""Launches job groups."""
