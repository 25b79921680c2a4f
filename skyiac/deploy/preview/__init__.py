"""From files and stacks to what would change, and why. Nothing here changes a stack."""
