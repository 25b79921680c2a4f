"""Clusters that are up: the way to their agents, how they stand, and work for their queues."""
