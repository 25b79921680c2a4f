"""Docker's command line, and the images that skyiac pulls with it.

A pulled image is retagged with a name that only skyiac uses. So the last cluster to use it can remove it, and none
removes an image that somebody else has pulled.
"""

from __future__ import annotations

import sys
import tempfile
from typing import Mapping

from skyiac.runtime import programs
from skyiac.runtime.wire import AgentError

_LOGIN = tuple(f"SKYPILOT_DOCKER_{part}" for part in ("SERVER", "USERNAME", "PASSWORD"))


class Docker:
    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = env

    def call(self, *arguments: str, stdin: str = "") -> str:
        done = programs.run(["docker", *arguments], self.env, input=stdin)
        if done.returncode == 0:
            return done.stdout.strip()
        hint = None
        if "could not select device driver" in done.stderr:
            hint = "install the NVIDIA Container Toolkit on the machine, and restart Docker"
        elif arguments[0] in ("pull", "login"):
            hint = f"check `image_id`; a private image needs {', '.join(_LOGIN)} under `secrets`"
        output = programs.last_line(done.stderr.partition("\nError: failed to start")[0].partition("\nSee '")[0])
        raise AgentError("container-failed", f"`docker {arguments[0]}` failed: {output}", hint)

    def try_call(self, *arguments: str) -> str | None:
        """The output of a command, or None if it fails."""
        try:
            return self.call(*arguments)
        except AgentError:
            return None

    def provide_image(self, image: str, variables: Mapping[str, str], scratch: str) -> str:
        """Pull the image if it is missing, and return its local name. `variables` may hold a registry login."""
        server, user, password = (variables.get(name, "") for name in _LOGIN)
        source, ours = _in_registry(image, server) if user and password else image, _own_name(image)
        for name in (image, source, ours):
            if self.try_call("image", "inspect", "--format=there", "--", name):
                return name
        print(f"skyiac: pulling {image}", file=sys.stderr, flush=True)
        with tempfile.TemporaryDirectory(dir=scratch) as config:  # The login is gone with it.
            puller = self
            if user and password:
                puller = Docker({**self.env, "DOCKER_CONFIG": config})
                login = ["login", f"--username={user}", "--password-stdin", "--", *filter(None, [server])]
                puller.call(*login, stdin=password)
            puller.call("pull", "--quiet", "--", source)
        self.try_call("tag", "--", source, ours)  # If another node has pulled it meanwhile, that one has renamed it.
        self.try_call("rmi", "--", source)
        return ours

    def remove_image(self, image: str) -> None:
        """Remove an image that skyiac pulled. Docker refuses while another cluster's container uses it."""
        self.try_call("rmi", _own_name(image))


def _own_name(image: str) -> str:
    return f"skyiac-pulled:{programs.name_for_path(image)}"


def _in_registry(image: str, server: str) -> str:
    """The image's full name. As in SkyPilot, one without a registry is in the registry that the task logs in to."""
    first, slash, _ = image.partition("/")
    names_registry = bool(slash) and (first == "localhost" or "." in first or ":" in first)
    host = server.rpartition("://")[2].partition("/")[0]
    return image if names_registry or host in ("", "docker.io", "index.docker.io") else f"{host}/{image}"
