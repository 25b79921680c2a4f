"""Observes clusters, asks `lifecycle` what to do, and executes that. All that it remembers is in their stacks."""
