"""Talks to an agent over a transport, installs it, and syncs files."""
