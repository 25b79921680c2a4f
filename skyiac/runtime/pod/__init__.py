"""What the agent adds to a Kubernetes pod."""
