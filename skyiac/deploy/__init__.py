"""Drives the Pulumi engine: state, locks, preview, the guard, saved plans and drift."""
