"""RunPod: pods on its Secure Cloud, and network volumes."""

from skyiac.compiler.targets.runpod.target import Runpod

TARGET = Runpod()
