"""What Google's provider cannot do to the VMs that it made."""
