"""The resources of a service in a user's own Pulumi program, where no controller tends it."""
