"""The compiler for Kubernetes. A cluster is one StatefulSet, whose pod 0 is the head."""

from skyiac.targets.kubernetes.compile.target import Kubernetes

TARGET = Kubernetes()
