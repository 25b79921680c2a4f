"""What the compiler does alike for every cloud that rents out VMs."""
