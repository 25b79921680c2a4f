"""Transports, which run commands on nodes."""
