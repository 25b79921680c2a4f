"""Rotates the keys of a whole backend, or moves it."""
