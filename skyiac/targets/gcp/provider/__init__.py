"""Plugin resources for what Google's provider cannot do to its own VMs."""
