"""Nebius AI Cloud: VMs and shared filesystems."""
