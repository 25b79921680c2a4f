"""Keeps clusters in line with their stored plans. All that it remembers is in their stacks."""
