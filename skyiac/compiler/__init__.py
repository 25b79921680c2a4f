"""Compiles text to a `Plan`. It is pure: it uses no files, network, clock or randomness, only its arguments."""
