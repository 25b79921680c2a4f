"""Running clusters: connections to their agents, their status, and job submission."""
