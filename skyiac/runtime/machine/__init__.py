"""Support for nodes on whole machines: containers, starting at boot, and sharing a host with other clusters."""
