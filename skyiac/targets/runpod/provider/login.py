"""The SSH login to a running pod, with its host key checked against the pod's log."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from skyiac.errors import SkyiacError
from skyiac.remote.node import Node
from skyiac.remote.openssh import SshAddress, forget_host, trusted_keys
from skyiac.remote.ssh import SshTransport
from skyiac.remote.transport import UnreachableError
from skyiac.targets.common.compile.console import HOST_KEY_PREFIX, host_key_in
from skyiac.targets.common.provider.key_change import await_key
from skyiac.targets.runpod.api.client import Api, Json
from skyiac.targets.runpod.api.logs import lines_starting
from skyiac.targets.runpod.compile.layout import ENVIRONMENT, HOME
from skyiac.targets.runpod.provider.entry import AUTHORIZED_KEYS, FAILURE_PREFIX
from skyiac.targets.runpod.provider.ordering import PodInputs

_SSH_SECONDS = 600
_LOG_SECONDS = 30
LOG_CHECK_INTERVAL = 10
"""The seconds between two looks at the log of a pod that is starting."""
_LOG_CHECK_SECONDS = 2
# The first is the pod's own key to RunPod's API, and must not reach the state.
_NOT_FOR_JOBS = (
    "RUNPOD_API_KEY",
    "PUBLIC_KEY",
    "SKYIAC_LINK",
    "SKYIAC_SUB_PATH",
    "HOME",
    "PWD",
    "OLDPWD",
    "SHLVL",
    "_",
)


def log_in(api: Api, pod: Json, inputs: PodInputs, notify: Callable[[str], None]) -> tuple[Node, dict[str, str]]:
    """Connect to a pod, and return its node and the image's variables."""
    address = _first_contact(api, pod, inputs)
    if not (confirmed := confirmed_key(api, pod["id"], address.host_keys)):
        notify("the pod's log did not show its host key, so the one that was met first is trusted")
    address = replace(address, host_keys=(confirmed,) if confirmed else address.host_keys)
    env, python = _inspect_image(address, inputs.image)
    return Node("ssh", address.to_json(), "127.0.0.1", python, HOME, f"{HOME}/.skyiac-agent"), env


def confirmed_key(api: Api, pod_id: str, met: tuple[str, ...]) -> str | None:
    """Return the one of `met` that the pod printed before its sshd started. None if the log shows no key at all."""
    printed = None
    with suppress(SkyiacError):
        for key in filter(None, map(host_key_in, lines_starting(api, pod_id, HOST_KEY_PREFIX, _LOG_SECONDS))):
            if (printed := f"* {key}") in met:
                return printed
    if printed:
        message = f"what answers at the address of the pod {pod_id} does not have the host key in that pod's log"
        raise SkyiacError("host-key-changed", message, "something else answers in its place: try another network")
    return None


def raise_if_failed(api: Api, pod_id: str, inputs: PodInputs) -> None:
    """Raise if the pod's log says that its latest start failed. A log that cannot be read proves nothing."""
    lines: list[str] = []
    with suppress(SkyiacError):
        lines += lines_starting(api, pod_id, (FAILURE_PREFIX, HOST_KEY_PREFIX), _LOG_CHECK_SECONDS)
    if lines and lines[-1].startswith(FAILURE_PREFIX):
        why = "".join(filter(str.isprintable, lines[-1].removeprefix(FAILURE_PREFIX))).strip()
        raise SkyiacError("node-failed", f"the pod {inputs.name} cannot start: {why}", _image_hint(inputs))


def _image_hint(inputs: PodInputs) -> str:
    return f"the image {inputs.image} must run as root, and have sshd and Python 3 or else apt-get"


def _first_contact(api: Api, pod: Json, inputs: PodInputs) -> SshAddress:
    """Connect once to learn the host key. It sends no secret, since the host is not verified yet."""
    direct = pod["ssh"]["direct"]
    address = SshAddress(direct["host"], "root", direct["port"], private_key=inputs.private_key)
    forget_host(address.host if address.port == 22 else f"[{address.host}]:{address.port}")
    transport, deadline = SshTransport(address), time.monotonic() + _SSH_SECONDS
    while True:
        try:
            await_key(address, inputs.earlier_keys or (), AUTHORIZED_KEYS, LOG_CHECK_INTERVAL)
            break
        except UnreachableError as error:
            raise_if_failed(api, pod["id"], inputs)
            if error.code == "host-key-changed" or time.monotonic() > deadline:
                raise SkyiacError("node-failed", error.message, _image_hint(inputs)) from None
    transport.disconnect()
    return replace(address, host_keys=trusted_keys(address))


def _inspect_image(address: SshAddress, image: str) -> tuple[dict[str, str], str]:
    """Return the image's variables, and its Python."""
    transport = SshTransport(address)
    variables = transport.run(["cat", ENVIRONMENT]).stdout.decode(errors="replace").split("\0")
    pairs = (variable.partition("=") for variable in variables if variable)
    env = {name: value for name, _, value in pairs if name not in _NOT_FOR_JOBS}
    search = f"PATH=/usr/bin:{env.get('PATH', '')}"  # The system's own first: `setup` may replace any other.
    found = transport.run(["env", search, "sh", "-c", "command -v python3"])
    if found.code:
        raise SkyiacError("node-failed", f"the image {image} has no Python 3", "install it there, or use another image")
    return env, found.stdout.decode().strip()
