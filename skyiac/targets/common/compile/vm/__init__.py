"""Lowering that is the same for every cloud that rents out VMs."""
