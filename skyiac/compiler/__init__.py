"""Text to `Plan`. Pure: no files, network, clock or randomness; the world comes in as arguments."""
