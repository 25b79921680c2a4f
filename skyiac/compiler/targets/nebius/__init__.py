"""Nebius AI Cloud: VMs and shared filesystems."""

from skyiac.compiler.targets.nebius.target import Nebius

TARGET = Nebius()
