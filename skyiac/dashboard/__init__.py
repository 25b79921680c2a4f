"""A web page, served on loopback, that shows clusters, their queues and their cost."""
