"""Copies a bucket again after a pod's restart has wiped the copy, which may be far too large to back up."""

from __future__ import annotations

import glob
import json
import os
import sys
from typing import Mapping, Sequence

from skyiac.runtime import programs
from skyiac.runtime.directory import AgentDirectory, read_text, write_durably
from skyiac.runtime.launch import state_directory
from skyiac.runtime.pod import downloads
from skyiac.runtime.sources import rclone


def remember(directory: AgentDirectory, path: str, url: str, argv: Sequence[str], env: Mapping[str, str]) -> None:
    """Record that `argv` has just copied `url` to `path`, if a restart would wipe that path."""
    if os.path.isdir(directory.download_backups) and downloads.is_wiped(path):
        name = programs.name_for_path(path)
        os.makedirs(directory.mounts, exist_ok=True)  # So that jobs go through the job wrapper, which calls `replay`.
        recipe = {"version": 1, "url": url, "argv": argv, "env": dict(env)}
        write_durably(f"{directory.mounts}/{name}.copy", json.dumps(recipe).encode())
        _write_marker(directory, name)


def forget_all(directory: AgentDirectory) -> None:
    for file in _recipes(directory):
        os.unlink(file)


def replay(directory: AgentDirectory) -> None:
    for file in _recipes(directory):
        name = os.path.basename(file).rpartition(".")[0]
        if not os.path.exists(_marker_path(directory, name)) and (text := read_text(file)):
            recipe = json.loads(text)
            print(f"skyiac: the pod is new, so {recipe['url']} is copied again", file=sys.stderr, flush=True)
            rclone.call(recipe["argv"][0], recipe["env"], recipe["url"], *recipe["argv"][1:])
            _write_marker(directory, name)


def _recipes(directory: AgentDirectory) -> list[str]:
    return glob.glob(f"{glob.escape(directory.mounts)}/*.copy")


def _marker_path(directory: AgentDirectory, name: str) -> str:
    return f"{state_directory(directory.read_settings().home)}/{name}.copied"


def _write_marker(directory: AgentDirectory, name: str) -> None:
    path = _marker_path(directory, name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    write_durably(path, b"")
