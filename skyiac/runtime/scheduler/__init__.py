"""Decides which jobs start, which are evicted, and why others wait, as a pure function of a snapshot and a time."""
