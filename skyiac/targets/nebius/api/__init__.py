"""Nebius AI Cloud, through its official SDK. Only `credentials` works without that SDK."""
