"""Kubernetes, as a target. A cluster is one StatefulSet, whose pod 0 is the head."""

from skyiac.compiler.targets.kubernetes.target import Kubernetes

TARGET = Kubernetes()
