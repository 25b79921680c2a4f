"""A node's part in a job group: its peers' host names, and when its job starts and is no longer needed."""
