"""Plugin resources that a VM needs on any cloud."""
