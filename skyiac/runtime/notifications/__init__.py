"""Webhooks and event callbacks. The agent puts them in an outbox, and a process of its own delivers them."""
