"""Lists and hashes a local file or directory, except for what its ignore files exclude."""
