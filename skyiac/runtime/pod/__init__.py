"""The parts of the agent that only a Kubernetes pod needs."""
