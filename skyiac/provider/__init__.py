"""The `skyiac` Pulumi plugin, for whatever has no official provider."""
