"""What the clouds' API clients share."""
