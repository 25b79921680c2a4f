"""Configures a service's front, and reads how it stands."""
