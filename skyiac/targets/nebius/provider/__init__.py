"""Nebius's resources. Each is found by its name, and is skyiac's only if it carries the stack's label."""
