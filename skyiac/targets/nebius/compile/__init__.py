"""Nebius AI Cloud: VMs and shared filesystems."""

from skyiac.targets.nebius.compile.target import Nebius

TARGET = Nebius()
