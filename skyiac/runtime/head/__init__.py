"""The parts of the agent that run only on the head, which keeps the queue and tells every node what to run."""
