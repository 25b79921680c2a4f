"""SSH pools."""
