"""Finds and downloads the static programs that nodes need. The client uses this too, for its own machine."""

from __future__ import annotations

import hashlib
import os
import platform
import re
import shutil
import sys
import tempfile
from contextlib import suppress
from typing import NamedTuple

from skyiac.runtime import programs
from skyiac.runtime.directory import AgentDirectory, remove
from skyiac.runtime.download import download
from skyiac.runtime.wire import AgentError


class Binary(NamedTuple):
    """A program of one file. `archive`, `checksums` and `member` may hold `{release}`, `{system}` and `{machine}`."""

    name: str
    needed_by: str
    oldest: tuple[int, ...]
    release: str
    """The version that is downloaded."""
    releases_url: str
    archive: str
    checksums: str
    algorithm: str
    member: str
    macos: str
    """What its releases call macOS."""
    install_page: str

    @property
    def oldest_version(self) -> str:
        return ".".join(map(str, self.oldest))

    def filled(self, template: str) -> str:
        system, _, machine = platform_name().partition("-")
        return template.format(release=self.release, system=system.replace("darwin", self.macos), machine=machine)


RCLONE = Binary(
    name="rclone",
    needed_by="buckets",
    oldest=(1, 68),  # The first that lists a mount's pending uploads.
    release="1.73.3",
    releases_url="https://downloads.rclone.org",
    archive="rclone-v{release}-{system}-{machine}.zip",
    checksums="SHA256SUMS",
    algorithm="sha256",
    member="rclone-v{release}-{system}-{machine}/rclone",
    macos="osx",
    install_page="https://rclone.org/install/",
)
CADDY = Binary(
    name="caddy",
    needed_by="services",
    oldest=(2, 11, 2),  # The front relies on how it counts the requests of dynamic upstreams, and retries a body.
    release="2.11.2",
    releases_url="https://github.com/caddyserver/caddy/releases/download",
    archive="caddy_{release}_{system}_{machine}.tar.gz",
    checksums="caddy_{release}_checksums.txt",
    algorithm="sha512",
    member="caddy",
    macos="mac",
    install_page="https://caddyserver.com/docs/install",
)
_BY_NAME = {binary.name: binary for binary in (RCLONE, CADDY)}


def platform_name() -> str:
    machine = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
    return f"{sys.platform}-{machine}"


def find(binary: Binary, directory: str, path: str | None) -> str | None:
    """The path of a copy that is new enough, in `directory` or on `path`."""
    for program in filter(None, [f"{directory}/{binary.name}", shutil.which(binary.name, path=path)]):
        version = re.match(rf"(?:{binary.name} )?v?(\d+(?:\.\d+)+)", programs.run([program, "version"]).stdout)
        if version and tuple(map(int, version[1].split("."))) >= binary.oldest:
            return program
    return None


def install(binary: Binary, directory: str) -> str:
    """Download the program from its makers into `directory`, and return its path."""
    archive, checksums = binary.filled(binary.archive), binary.filled(binary.checksums)
    with tempfile.TemporaryDirectory(dir=directory) as scratch:
        try:
            for file in (checksums, archive):
                download(f"{binary.releases_url}/v{binary.release}/{file}", f"{scratch}/{file}", tries=1, timeout=10)
        except AgentError as error:
            hint = f"install {binary.name} {binary.oldest_version} or later, from {binary.install_page}"
            raise AgentError("missing-tool", f"{binary.needed_by} need {binary.name}, and {error}", hint) from None
        with open(f"{scratch}/{archive}", "rb") as content, open(f"{scratch}/{checksums}") as sums:
            if (
                f"{hashlib.new(binary.algorithm, content.read()).hexdigest()}  {archive}"
                not in sums.read().splitlines()
            ):
                raise AgentError("missing-tool", f"{archive} arrived damaged", "try again")
        shutil.unpack_archive(f"{scratch}/{archive}", scratch)
        program = f"{scratch}/{binary.filled(binary.member)}"
        os.chmod(program, 0o755)
        os.replace(program, f"{directory}/{binary.name}")
    return f"{directory}/{binary.name}"


def locate(agent_dir: str, name: str) -> dict[str, str | None]:
    """Where this node has the program, and the platform that a copy must be for. The client calls it."""
    path = programs.login_environment(AgentDirectory(agent_dir)).get("PATH")
    return {"program": find(_BY_NAME[name], agent_dir, path), "platform": platform_name()}


def put_in_place(agent_dir: str, name: str, program: str | None) -> None:
    """Make the program's name in the agent's directory a link to `program`, or else a copy. The client calls it."""
    own = f"{agent_dir}/{name}"
    if program is None:
        os.environ.update(programs.login_environment(AgentDirectory(agent_dir)))  # urllib reads its proxy from there.
        if not find(_BY_NAME[name], agent_dir, ""):
            install(_BY_NAME[name], agent_dir)
    elif program != own:
        remove(own)
        with suppress(FileExistsError):
            os.symlink(os.path.abspath(program), own)
