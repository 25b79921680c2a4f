"""The Pulumi engine: finding it, running it, and reading what it reports. Nothing here knows of tasks."""
