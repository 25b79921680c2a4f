"""RunPod: pods on its Secure Cloud, and network volumes."""

from skyiac.targets.runpod.compile.target import Runpod

TARGET = Runpod()
