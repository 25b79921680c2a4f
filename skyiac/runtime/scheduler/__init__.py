"""Who starts, who is evicted, and why the rest wait. Pure: a snapshot and a time go in, and decisions come out."""
