"""A throw-away Pulumi project directory, in which the engine works on one stack."""

import json
import os
import random
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any

import yaml

from skyiac.engine import plugin
from skyiac.engine.checkpoints import mend_layout, write_empty_stack
from skyiac.engine.events import EngineEvent, Message
from skyiac.engine.failures import LockedError, explain_failure, redact
from skyiac.engine.finder import find_engine
from skyiac.engine.process import event_log, run_engine
from skyiac.engine.variables import with_absolute_paths
from skyiac.home import private_directory, skyiac_home
from skyiac.state.backend import Backend, StackId
from skyiac.state.context import OperationContext
from skyiac.state.engine_locks import EngineLocks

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
_READS = frozenset({"preview", "export", "ls"})
"""The engine's commands that take no lock."""


@contextmanager
def open_workspace(
    backend: Backend, stack: StackId, context: OperationContext, lock: int | None = None
) -> Iterator["Workspace"]:
    """`lock` is a file descriptor for the engine to inherit, so that the lock lasts as long as the engine."""
    with tempfile.TemporaryDirectory(prefix="skyiac-") as directory:
        yield Workspace(Path(directory), backend, stack, context, lock)


def start_plugin_early(
    backend: Backend, context: OperationContext, cloud: str, lock: int
) -> AbstractContextManager[plugin.EarlyPlugin]:
    """For the `up` of a workspace that is yet to be opened."""
    return closing(plugin.EarlyPlugin(cloud, _environment(backend, context), lock))


class Workspace:
    def __init__(
        self, directory: Path, backend: Backend, stack: StackId, context: OperationContext, lock: int | None
    ) -> None:
        self.directory = directory
        self.stack = stack.name
        self.secrets: Iterable[str] = ()
        """Values to keep out of whatever the engine says."""
        self.early_plugin: plugin.EarlyPlugin | None = None
        self._lock = lock
        self._engine_locks = EngineLocks(backend, stack)
        self._backend = backend
        self._context = context
        self._engine = find_engine()
        self._env = _environment(backend, context)
        self._settings = directory / f"Pulumi.{stack.name}.yaml"
        self._project = stack.kind.project
        self._write_project()

    def use_project(self, project: str) -> None:
        """For a stack that is neither a cluster nor a volume."""
        self._project = project
        self._write_project()

    def use_scratch_stack(self) -> None:
        """Work on an empty stack that ends with the workspace: a preview needs one, and may not create the real one."""
        scratch = private_directory(self.directory / "scratch")
        self._use_directory(scratch)
        # Only a key needs making. A passphrase's salt is made by whichever call first needs it.
        if self._backend.secrets_provider or not write_empty_stack(scratch, self._project, self.stack):
            self.create_stack()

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

    def create_stack_with(self, encryption: Mapping[str, str]) -> None:
        """In a directory this spares a call of the engine, which would only write an empty checkpoint."""
        self.encryption = encryption
        if not (self._backend.directory and write_empty_stack(self._backend.directory, self._project, self.stack)):
            self.create_stack()
            self.encryption = encryption

    def query(self, *arguments: str) -> Any:
        return json.loads(self.run(*arguments))

    def run(self, *arguments: str, program: Program | None = None, listener: Listener | None = None) -> str:
        """Run the engine, and clear a lock whose holder is provably dead. Gives its standard output."""
        holders = None
        for _ in range(6):
            try:
                return self._run_once(arguments, program, listener)
            except LockedError as error:
                locked = error
            # Two engines that lock at the same moment both give way, so only a lock that is met twice is believed.
            if locked.holders != holders:
                holders = locked.holders
                time.sleep(random.uniform(0.05, 0.5))
            elif self._engine_locks.are_stale(holders):
                self.release_lock()
            elif holders or not self._engine_locks.remove_unwritten():
                break
        raise locked

    def release_lock(self) -> None:
        self._run_once(["cancel", "--yes", "--stack", self.stack], None, None)
        self._engine_locks.forget_engines()

    def _run_once(self, arguments: Sequence[str], program: Program | None, listener: Listener | None) -> str:
        errors: list[Message] = []

        def on_event(event: EngineEvent) -> None:
            if isinstance(event, Message):
                if event.severity == "error":
                    errors.append(event)
                event = Message(event.severity, event.urn, redact(event.text, self.secrets))
            if listener:
                listener(event)

        argv = [str(self._engine), "--non-interactive", "--color=never", *arguments]
        with ExitStack() as resources:
            if listener:
                argv += resources.enter_context(event_log(self.directory / "events", on_event))
            if program:
                from skyiac.engine.inline import serving  # Loads Pulumi's SDK, which a query can do without.

                argv += resources.enter_context(serving(program))
            env: Mapping[str, str] = self._env
            inherited = [] if self._lock is None else [self._lock]
            if arguments[0] in plugin.SERVED_HERE:
                env = resources.enter_context(plugin.served_here(self._context.directory, env))
            elif arguments[0] == "up" and self.early_plugin and not self.early_plugin.is_spent:
                env = resources.enter_context(self.early_plugin.serving(env))
                inherited.append(self.early_plugin.lifeline)
            on_start = (lambda pid: None) if _READS.intersection(arguments[:2]) else self._engine_locks.note_start
            finished = run_engine(argv, self.directory, env, self._context.interrupt, inherited, on_start)
        if finished.code != 0:
            raise explain_failure(self.stack, finished.stderr, errors, self.secrets)
        self._engine_locks.note_success(finished.pid)
        return finished.stdout

    def _use_directory(self, state: Path) -> None:
        # Through a link, because the engine reads the path as a URL, in which `%`, `?` and `#` mean something.
        link = self.directory / "state"
        link.unlink(missing_ok=True)
        link.symlink_to(state)
        # Attribute files are not written atomically: an empty one, left by a kill, would make the stack unreadable.
        self._env["PULUMI_BACKEND_URL"] = "file://./state?metadata=skip"

    def _write_project(self) -> None:
        if self._backend.directory:
            mend_layout(self._backend.directory)
            self._use_directory(self._backend.directory)
        plugins = {"providers": [{"name": "skyiac", "path": str(plugin.launcher_directory())}]}
        project = {"name": self._project, "runtime": "python", "plugins": plugins}
        (self.directory / "Pulumi.yaml").write_text(yaml.safe_dump(project))


def _environment(backend: Backend, context: OperationContext) -> dict[str, str]:
    env = with_absolute_paths(os.environ) | _ENGINE_SETTINGS
    env.pop("PULUMI_STACK", None)
    env["SKYIAC_HOME"] = str(skyiac_home())
    env["SKYIAC_CALLER_DIRECTORY"] = str(context.directory.absolute())
    env["PULUMI_CONFIG_PASSPHRASE"] = backend.passphrase()
    env["PULUMI_BACKEND_URL"] = backend.url
    if not backend.url.startswith(("https://", "http://")):  # There, the user's login is needed.
        env.setdefault("PULUMI_HOME", str(skyiac_home() / "pulumi"))
    return env
