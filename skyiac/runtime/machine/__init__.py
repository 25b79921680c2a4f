"""What a whole machine adds to a node: containers, a start at boot, and sharing it with other clusters."""
