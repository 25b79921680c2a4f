"""Saves a preview as a file, and loads it again."""
