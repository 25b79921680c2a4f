"""The life of a cluster, as pure functions: its phase, what was observed of it, and what to do next."""
