"""The compiler for SSH pools. A node is a directory on one host, and claims a share of that host."""
