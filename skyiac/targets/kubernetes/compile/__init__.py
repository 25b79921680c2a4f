"""The compiler for Kubernetes. A cluster is one StatefulSet, whose pod 0 is the head."""
