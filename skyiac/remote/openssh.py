"""The address of an SSH server, and the options that pass it to the user's own OpenSSH."""

import hashlib
import os
import pwd
import re
import shlex
import stat
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from skyiac.errors import SkyiacError
from skyiac.home import private_directory, skyiac_home, write_private

# A user's config may ask for things that suit a person at a terminal, and would break a program.
_UNATTENDED = (
    "BatchMode=yes", "RemoteCommand=none", "ClearAllForwardings=yes", "PermitLocalCommand=no", "ForwardX11=no",
    "LogLevel=ERROR", "UpdateHostKeys=no", "CheckHostIP=no",
    "ConnectTimeout=10", "ServerAliveInterval=5", "ServerAliveCountMax=4",
)  # fmt: skip
_UNSAFE_IN_SOME_SHELL = re.compile(rb"[^ -~]|['\\!%]")


@dataclass(frozen=True)
class SshAddress:
    """How to reach an SSH server.

    It is stored in stack state: a field may be added, with a default, but never removed.
    """

    host: str
    """A name, an address, or an alias of the user's SSH config, which also supplies whatever is None here."""
    user: str | None = None
    port: int | None = None
    identity_file: str | None = None
    private_key: str | None = field(default=None, repr=False)
    """The key of a machine that skyiac created, which is kept in the state."""
    host_keys: tuple[str, ...] = ()
    """Lines of a `known_hosts` file. With none, a host that the user does not know yet is trusted on first use."""
    jump: "SshAddress | None" = None
    """The machine to go through, such as the head for a worker with no public address."""
    proxy_command: str | None = None
    """A `ProxyCommand`, as in `ssh_config`."""
    config_file: str | None = None
    """The SSH config to read in place of the user's own. Like `may_prompt`, it is this machine's, and is not stored."""
    may_prompt: bool = False
    """Whether logging in may need a password or a second factor."""

    def __str__(self) -> str:
        return f"{self.user}@{self.host}" if self.user else self.host

    def to_json(self) -> dict[str, Any]:
        stored = {name: value for name, value in asdict(self).items() if name not in ("config_file", "may_prompt")}
        return stored | {"host_keys": list(self.host_keys), "jump": self.jump and self.jump.to_json()}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "SshAddress":
        known = {name: value for name, value in data.items() if name in cls.__dataclass_fields__ and value}
        for name, convert in (("port", int), ("host_keys", tuple), ("jump", cls.from_json)):
            if name in known:
                known[name] = convert(known[name])
        return cls(**known)

    @property
    def control_socket(self) -> Path:
        """The shared connection's socket.

        It is not under `SKYIAC_HOME`, which may be longer than a socket's path can be.
        """
        directory = private_directory(Path(f"/tmp/skyiac-{os.getuid()}"))
        status = directory.lstat()
        if status.st_uid != os.getuid() or stat.S_IMODE(status.st_mode) != 0o700 or directory.is_symlink():
            raise SkyiacError("unsafe-directory", f"{directory} is open to other users", "remove it")
        return directory / _short_hash(f"{skyiac_home()} {self.to_json()}{self.config_file or ''}")


def ssh_command(address: SshAddress, *options: str) -> list[str]:
    """Return all of an `ssh` command line up to the remote command. Of two values for an option, the first holds."""
    settings = [*_UNATTENDED, *map("=".join, settings_of(address))]
    shared = ["-S", str(address.control_socket), "-oControlMaster=no"]
    return ["ssh", *_config_file(address), *options, *shared, *(f"-o{line}" for line in settings), "--", address.host]


def settings_of(address: SshAddress) -> list[tuple[str, str]]:
    """Return the options of `ssh_config` that `address` stands for, with the files that they name in place."""
    settings = [(name, _quoted(value)) for name, value in (("User", address.user), ("Port", address.port)) if value]
    key = stored_file("keys", address.private_key) if address.private_key else address.identity_file
    if key and os.path.exists(key := os.path.expanduser(key)):  # A teammate may have the key elsewhere.
        settings += [("IdentityFile", _quoted(key)), ("IdentitiesOnly", "yes")]
    if address.jump:
        *command, end, host = (word.replace("%", "%%") for word in ssh_command(address.jump))
        settings.append(("ProxyCommand", shlex.join([*command, "-W", "[%h]:%p", end, host])))
    elif address.proxy_command:
        settings.append(("ProxyCommand", address.proxy_command))
    if address.host_keys:
        # The user's own file counts too: that is how they accept a key that has changed for a good reason.
        files, strict = [stored_file("pinned", "\n".join(address.host_keys) + "\n"), _user_file("known_hosts")], True
    else:
        config = effective_config(address)
        files, strict = _known_hosts_files(config), config["stricthostkeychecking"] == ["true"]
    return [
        *settings,
        ("UserKnownHostsFile", " ".join(map(_quoted, files))),
        ("StrictHostKeyChecking", "yes" if strict else "accept-new"),
    ]


def effective_config(address: SshAddress) -> dict[str, list[str]]:
    """Return what the user's SSH config comes to for this host, by lower-case option."""
    given = [*(["-l", address.user] if address.user else []), *(["-p", str(address.port)] if address.port else [])]
    config: dict[str, list[str]] = {}
    for line in _output_of(["ssh", *_config_file(address), "-G", *given, "--", address.host], may_fail=False):
        name, _, value = line.partition(" ")
        config.setdefault(name, []).append(value)
    return config


def trusted_keys(address: SshAddress) -> tuple[str, ...]:
    """Return the keys by which a host is known after a first connection, in the form of `SshAddress.host_keys`."""
    config = effective_config(address)
    (hostname,), (port,) = config["hostname"], config["port"]
    (name,) = config.get("hostkeyalias", [hostname if port == "22" else f"[{hostname}]:{port}"])
    keys = set()
    for file in [*_known_hosts_files(config), *config["globalknownhostsfile"][0].split()]:
        for words in map(str.split, _output_of(["ssh-keygen", "-F", name, "-f", file], may_fail=True)):
            marker = [words.pop(0)] if words[0].startswith("@") else []
            if words[0] != "#":
                keys.add(" ".join([*marker, "*", *words[1:3]]))
    return tuple(sorted(keys))


def forget_host(host: str) -> None:
    """Remove the key that skyiac recorded for an address which now belongs to another machine."""
    _output_of(["ssh-keygen", "-R", host, "-f", str(skyiac_home() / "ssh" / "known_hosts")], may_fail=True)


def config_entry(address: SshAddress, alias: str) -> str:
    """Return a `Host` block with which any SSH client, an editor's too, reaches the machine as `alias`."""
    config, ours = effective_config(address), settings_of(address)
    named = {name for name, _ in ours}
    inherited = ("HostName", "User", "Port", "IdentityFile", "CertificateFile", "ProxyJump", "ProxyCommand")
    theirs = [(name, value) for name in inherited if name not in named for value in config.get(name.lower(), [])]
    lines = [
        (name, _quoted(value) if name.endswith("File") else value)
        for name, value in theirs
        if not name.endswith("File") or os.path.exists(os.path.expanduser(value))
    ]
    return "".join([f"Host {alias}\n", *(f"  {name} {value}\n" for name, value in [*lines, *ours])])


def for_any_shell(script: str) -> str:
    """Return a command that has `sh` run `script`. sshd hands it to the login shell, which may be tcsh or fish."""
    escaped = _UNSAFE_IN_SOME_SHELL.sub(lambda match: b"\\%03o" % match[0][0], os.fsencode(script)).decode()
    return f"""exec sh -c 'eval "$(printf "$0")"' '{escaped}'"""


def _config_file(address: SshAddress) -> list[str]:
    """Return `-F FILE` if it is needed.

    OpenSSH looks in the account's home even if `HOME` differs, as in many containers.
    """
    if address.config_file:
        return ["-F", address.config_file]
    try:
        is_usual = Path(pwd.getpwuid(os.getuid()).pw_dir) == Path.home()
    except KeyError:
        is_usual = False
    return [] if is_usual or not os.path.exists(_user_file("config")) else ["-F", _user_file("config")]


def _user_file(name: str) -> str:
    return str(Path.home() / ".ssh" / name)


def _known_hosts_files(config: Mapping[str, Sequence[str]]) -> list[str]:
    """Return the `known_hosts` files. A new key is written to the first, which is skyiac's."""
    theirs = [os.path.expanduser(file) for file in config["userknownhostsfile"][0].split() if file != "none"]
    ours = private_directory(skyiac_home() / "ssh") / "known_hosts"
    return list(dict.fromkeys([str(ours), _user_file("known_hosts"), *theirs]))


def stored_file(kind: str, content: str) -> str:
    path = skyiac_home() / "ssh" / kind / _short_hash(content)
    if not path.exists():
        write_private(path, content.encode())
    return str(path)


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()[:24]


def _quoted(value: object) -> str:
    text = re.sub(r'(["\\])', r"\\\1", str(value)).replace("%", "%%")
    return text if re.fullmatch(r"[\w/.@~-]+", text) else f'"{text}"'


def _output_of(argv: Sequence[str], *, may_fail: bool) -> list[str]:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False)
    except FileNotFoundError:
        raise SkyiacError("missing-tool", f"`{argv[0]}` is not on PATH", "install the OpenSSH client") from None
    if done.returncode and not may_fail:
        raise SkyiacError("bad-ssh-config", f"ssh: {done.stderr.strip()}", f"check `ssh -G {argv[-1]}`")
    return [line for line in done.stdout.splitlines() if line.strip()]
