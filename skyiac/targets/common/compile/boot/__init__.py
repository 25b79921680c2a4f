"""The boot script that prepares a VM, on any cloud."""
