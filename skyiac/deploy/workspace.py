"""A throw-away Pulumi project directory, in which the engine works on one stack."""

import hashlib
import json
import os
import random
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import yaml

from skyiac.deploy.backend import Backend, StackId
from skyiac.deploy.caller import Caller
from skyiac.deploy.engine.events import EngineEvent, Message
from skyiac.deploy.engine.failures import LockedError, explain_failure, redact
from skyiac.deploy.engine.finder import find_engine
from skyiac.deploy.engine.process import event_log, run_engine
from skyiac.errors import SkyiacError
from skyiac.home import private_directory, skyiac_home, write_private

Program = Callable[[], None]
Listener = Callable[[EngineEvent], None]

_ENGINE_SETTINGS = {
    "PULUMI_SKIP_UPDATE_CHECK": "true",
    "PULUMI_EXPERIMENTAL": "true",  # for --save-plan and --plan
    "PULUMI_DEBUG_COMMANDS": "true",  # for --event-log
    "PULUMI_AUTOMATION_API": "true",
    # Either would store the state in a form that skyiac does not read directly.
    "PULUMI_DIY_BACKEND_GZIP": "false",
    "PULUMI_DIY_BACKEND_LEGACY_LAYOUT": "false",
}


@contextmanager
def open_workspace(backend: Backend, stack: StackId, caller: Caller, lock: int | None = None) -> Iterator["Workspace"]:
    """`lock` is a file descriptor for the engine to inherit, so that the lock lasts as long as the engine."""
    with tempfile.TemporaryDirectory(prefix="skyiac-") as directory:
        yield Workspace(Path(directory), backend, stack, caller, lock)


class Workspace:
    def __init__(self, directory: Path, backend: Backend, stack: StackId, caller: Caller, lock: int | None) -> None:
        self.directory = directory
        self.stack = stack.name
        self.secrets: Iterable[str] = ()
        """Values to keep out of whatever the engine says."""
        self._lock = lock
        self._backend = backend
        self._caller = caller
        self._engine = find_engine()
        self._env = self._environment()
        self._settings = directory / f"Pulumi.{stack.name}.yaml"
        self._project = stack.kind.project
        self._write_project()

    def use_scratch_stack(self) -> None:
        """Work on an empty stack that ends with the workspace: a preview needs one, and may not create the real one."""
        scratch = private_directory(self.directory / "scratch")
        self._use_directory(scratch)
        if self._backend.secrets_provider:
            self.create_stack()  # Makes the key. A passphrase's salt is made by whichever call first needs it.
            return
        empty = {"version": 3, "checkpoint": {"stack": f"organization/{self._project}/{self.stack}"}}
        stacks = private_directory(scratch / ".pulumi" / "stacks" / self._project)
        (stacks / f"{self.stack}.json").write_text(json.dumps(empty))
        (scratch / ".pulumi" / "meta.yaml").write_text("version: 1\n")

    @property
    def encryption(self) -> dict[str, str]:
        """The stack's salt or wrapped key. Without it the engine would invent another, and no saved plan would open."""
        return yaml.safe_load(self._settings.read_bytes()) or {} if self._settings.exists() else {}

    @encryption.setter
    def encryption(self, settings: Mapping[str, str]) -> None:
        self._settings.write_text(yaml.safe_dump(dict(settings)))

    def create_stack(self) -> None:
        provider = self._backend.secrets_provider
        self.run("stack", "init", self.stack, "--no-select", *([f"--secrets-provider={provider}"] if provider else []))

    def query(self, *arguments: str) -> Any:
        return json.loads(self.run(*arguments))

    def run(self, *arguments: str, program: Program | None = None, listener: Listener | None = None) -> str:
        """Run the engine, and clear a lock whose holder is provably dead. Gives its standard output."""
        holders = None
        for _ in range(4):
            try:
                return self._run_once(arguments, program, listener)
            except LockedError as error:
                locked = error
            # Two engines that lock at the same moment both give way, so only a lock that is met twice is believed.
            if locked.holders != holders:
                holders = locked.holders
                time.sleep(random.uniform(0.05, 0.5))
            elif all(holder.is_provably_dead for holder in holders):
                self.release_lock()
            else:
                break
        raise locked

    def release_lock(self) -> None:
        self._run_once(["cancel", "--yes", "--stack", self.stack], None, None)

    def _run_once(self, arguments: Sequence[str], program: Program | None, listener: Listener | None) -> str:
        errors: list[Message] = []

        def on_event(event: EngineEvent) -> None:
            if isinstance(event, Message):
                event = Message(event.severity, event.urn, redact(event.text, self.secrets))
                if event.severity == "error":
                    errors.append(event)
            if listener:
                listener(event)

        argv = [str(self._engine), "--non-interactive", "--color=never", *arguments]
        with ExitStack() as resources:
            if listener:
                argv += resources.enter_context(event_log(self.directory / "events", on_event))
            if program:
                from skyiac.deploy.engine.inline import serving  # Loads Pulumi's SDK, which a query can do without.

                argv += resources.enter_context(serving(program))
            inherited = [] if self._lock is None else [self._lock]
            finished = run_engine(argv, self.directory, self._env, self._caller.interrupt, inherited)
        if finished.code != 0:
            raise explain_failure(self.stack, finished.stderr, errors, self.secrets)
        return finished.stdout

    def _environment(self) -> dict[str, str]:
        env = {name: value for name, value in os.environ.items() if name != "PULUMI_STACK"} | _ENGINE_SETTINGS
        env["SKYIAC_HOME"] = str(skyiac_home())
        env["SKYIAC_CALLER_DIRECTORY"] = str(self._caller.directory)
        env["PULUMI_CONFIG_PASSPHRASE"] = self._backend.passphrase()
        env["PULUMI_BACKEND_URL"] = self._backend.url
        if not self._backend.url.startswith(("https://", "http://")):  # There, the user's login is needed.
            env.setdefault("PULUMI_HOME", str(skyiac_home() / "pulumi"))
        return env

    def _use_directory(self, state: Path) -> None:
        # Through a link, because the engine reads the path as a URL, in which `%`, `?` and `#` mean something.
        link = self.directory / "state"
        link.unlink(missing_ok=True)
        link.symlink_to(state)
        # Attribute files are not written atomically: an empty one, left by a kill, would make the stack unreadable.
        self._env["PULUMI_BACKEND_URL"] = "file://./state?metadata=skip"

    def _write_project(self) -> None:
        if self._backend.directory:
            self._use_directory(self._backend.directory)
        plugins = {"providers": [{"name": "skyiac", "path": str(_plugin_directory())}]}
        project = {"name": self._project, "runtime": "python", "plugins": plugins}
        (self.directory / "Pulumi.yaml").write_text(yaml.safe_dump(project))


def _plugin_directory() -> Path:
    """Holds a launcher for this very installation, whatever else is on PATH."""
    script = os.fsencode(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m skyiac.provider.main "$@"\n')
    launcher = skyiac_home() / "plugins" / hashlib.sha256(script).hexdigest()[:16] / "pulumi-resource-skyiac"
    if not os.access(launcher, os.X_OK):
        write_private(launcher, script, overwrite=False)
        launcher.chmod(0o700)
    if not os.access(launcher, os.X_OK):
        hint = "set SKYIAC_HOME to a directory on a filesystem that is not mounted noexec"
        raise SkyiacError("home-not-executable", f"programs cannot be run from {skyiac_home()}", hint)
    return launcher.parent
