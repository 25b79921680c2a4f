"""The sources that a node fetches or mounts for itself: a git workdir, downloads and buckets."""
