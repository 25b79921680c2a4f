"""What only the head's agent does: it keeps the queue, and tells every node what to run."""
