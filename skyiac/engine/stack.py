"""The engine's operations on one stack."""

import json
import random
import tempfile
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from skyiac.engine.attribution import Attribution
from skyiac.engine.deployment import Deployment
from skyiac.engine.events import EngineEvent, Message
from skyiac.engine.failures import EMPTY_BACKEND, LockedError, explain_failure, redact
from skyiac.engine.locks import StartedEngines
from skyiac.engine.plugin import serve_plugin
from skyiac.engine.process import event_log, run_engine
from skyiac.engine.secrets import Encryption, revealed
from skyiac.engine.workspace import Workspace
from skyiac.errors import SkyiacError

Program = Callable[[], None]
"""A function that declares resources through Pulumi's SDK."""
Listener = Callable[[EngineEvent], None]
UpdatePlan = Mapping[str, Any]
"""The engine's own plan, as JSON that only the engine reads."""

_LOCK_ATTEMPTS = 6


@dataclass(frozen=True)
class PreviewResult:
    plan: UpdatePlan
    encryption: Encryption
    """The stack must have this to apply `plan`, whose secrets it encrypts."""


@dataclass(frozen=True)
class _Call:
    """One command of the engine, and what this process provides while it runs."""

    arguments: Sequence[str]
    program: Program | None = None
    listener: Listener | None = None
    takes_lock: bool = True
    stdin: bytes = field(default=b"", repr=False)
    serves_plugin: bool = False
    """Whether this process is skyiac's plugin, which saves starting another Python.

    A create needs a plugin that outlives a killed skyiac: were it cut off, the engine would forget what it had begun.
    """
    attribution: Attribution | None = None


@dataclass(frozen=True)
class Stack:
    """A Pulumi stack. Each operation runs the engine, and raises `SkyiacError` if it fails. `targets` are URNs."""

    workspace: Workspace
    name: str
    started: StartedEngines
    lock: int | None = None
    """A file descriptor for the engine to inherit, so that the caller's lock lasts as long as the engine."""
    encryption: Encryption = field(default_factory=dict, repr=False)
    secrets: Collection[str] = field(default=(), repr=False)
    """Values to redact from the engine's messages."""
    attribute: Callable[[], Attribution | None] = field(default=lambda: None, repr=False, compare=False)
    """Called before each `up` and `destroy`, for what Pulumi's history is to say of it."""

    def create(self) -> Encryption:
        """Creates the stack, and returns its encryption. That is empty if the first operation will make a salt."""
        needs_key = self.workspace.secrets_provider and not self.encryption
        if not needs_key and self.workspace.checkpoints and self.workspace.checkpoints.create(self.name):
            return self.encryption
        made = self._init()
        return self.encryption or made

    @contextmanager
    def scratch(self) -> Iterator["Stack"]:
        """Yields an empty stack of the same name in a temporary backend."""
        with tempfile.TemporaryDirectory(prefix="skyiac-") as backend:
            stack = replace(self, workspace=replace(self.workspace, backend_url=f"file://{backend}"))
            yield replace(stack, encryption=stack.create())

    def preview(self, program: Program, listener: Listener, *, targets: Sequence[str] = ()) -> PreviewResult:
        """Refreshes and plans, and writes no state."""
        with self._project() as directory:
            plan = directory / "plan.json"
            arguments = ["preview", "--stack", self.name, "--refresh", "--save-plan", str(plan), *_flags(targets)]
            self._run(directory, _Call(arguments, program, listener, takes_lock=False, serves_plugin=True))
            return PreviewResult(json.loads(plan.read_bytes()), self._encryption_in(directory))

    def preview_refresh(self, program: Program, listener: Listener) -> None:
        """Reads every resource, and writes no state. `program` may call plugins, and must declare nothing.

        `refresh --preview-only` takes the lock, and so could fail an `up`. This goes on to plan deletions: ignore them.
        """
        arguments = ["preview", "--stack", self.name, "--refresh"]
        self._call(_Call(arguments, program, listener, takes_lock=False, serves_plugin=True))

    def up(
        self, program: Program, listener: Listener, *, plan: UpdatePlan | None = None, targets: Sequence[str] = ()
    ) -> None:
        """Applies `program`. With a `plan` it refreshes first, as `preview` did, and takes no step beyond the plan.

        With `targets` the plan is not enforced, since the engine would hold even the resources that it skips to it.
        """
        arguments = ["up", "--stack", self.name, "--yes", "--skip-preview", *_flags(targets)]
        with self._project() as directory:
            if plan is not None:
                arguments.append("--refresh")
            if plan is not None and not targets:
                (directory / "plan.json").write_text(json.dumps(plan))
                arguments += ["--plan", str(directory / "plan.json")]
            self._run(directory, _Call(arguments, program, listener, attribution=self.attribute()))

    def refresh(self, *, targets: Sequence[str] = ()) -> None:
        arguments = ["refresh", "--stack", self.name, "--yes", "--skip-preview", *_flags(targets)]
        self._call(_Call(arguments, listener=lambda _: None, serves_plugin=True))

    def destroy(self, listener: Listener, *, targets: Sequence[str] = ()) -> None:
        """Deletes `targets`, or else every resource and then the stack."""
        arguments = ["destroy", "--stack", self.name, "--yes", "--skip-preview", *(_flags(targets) or ["--remove"])]
        self._call(_Call(arguments, listener=listener, serves_plugin=True, attribution=self.attribute()))

    def export(self, *, show_secrets: bool = False, keep_marks: bool = False) -> Deployment | None:
        """Returns None if there is no such stack. Only `show_secrets` needs the right passphrase.

        With `keep_marks` the secrets stay marked as such, so that `import_` encrypts them again.
        """
        arguments = ["stack", "export", "--stack", self.name, *(["--show-secrets"] if show_secrets else [])]
        try:
            exported = json.loads(self._call(_Call(arguments, takes_lock=False)))
        except SkyiacError as error:
            if error.code in ("no-stack", EMPTY_BACKEND):
                return None
            raise
        return Deployment.from_json(revealed(exported) if show_secrets and not keep_marks else exported, self.name)

    def import_(self, deployment: Deployment) -> None:
        # Not in a file, which a kill would leave behind: it may hold secrets in clear.
        self._call(_Call(["stack", "import", "--stack", self.name], stdin=json.dumps(deployment.to_json()).encode()))

    def new_encryption(self) -> Encryption:
        """Returns a new salt for the workspace's passphrase, or a new key from its key service."""
        with tempfile.TemporaryDirectory(prefix="skyiac-") as backend:
            return replace(self, workspace=replace(self.workspace, backend_url=f"file://{backend}"))._init()

    def rename(self, name: str) -> None:
        self._call(_Call(["stack", "rename", "--stack", self.name, name]))

    def remove(self) -> None:
        """Removes the stack, and leaves its resources."""
        self._call(_Call(["stack", "rm", "--stack", self.name, "--force", "--yes"]))

    def cancel(self) -> None:
        """Releases the engine's lock, whoever took it."""
        with self._project() as directory:
            self._run_once(directory, _Call(["cancel", "--yes", "--stack", self.name]))
        self.started.clear()

    def require_unlocked(self) -> None:
        """Raises `LockedError` if an engine is changing the stack, which must exist."""
        try:
            self._init()  # It takes the lock before it finds that the stack exists.
        except LockedError:
            raise
        except SkyiacError:
            self.workspace.interrupt.check()

    def _init(self) -> Encryption:
        provider = self.workspace.secrets_provider
        arguments = [
            "stack",
            "init",
            self.name,
            "--no-select",
            *([f"--secrets-provider={provider}"] if provider else []),
        ]
        with self._project() as directory:
            self._run(directory, _Call(arguments))
            return self._encryption_in(directory)

    @contextmanager
    def _project(self) -> Iterator[Path]:
        with self.workspace.project_directory() as directory:
            if self.encryption:
                self._settings_in(directory).write_text(yaml.safe_dump(dict(self.encryption)))
            yield directory

    def _settings_in(self, directory: Path) -> Path:
        return directory / f"Pulumi.{self.name}.yaml"

    def _encryption_in(self, directory: Path) -> Encryption:
        settings = self._settings_in(directory)
        return yaml.safe_load(settings.read_bytes()) or {} if settings.exists() else {}

    def _call(self, call: _Call) -> str:
        with self._project() as directory:
            return self._run(directory, call)

    def _run(self, directory: Path, call: _Call) -> str:
        """Returns the engine's standard output. It first clears a lock whose process is provably dead."""
        locks, checkpoints = None, self.workspace.checkpoints
        if call.takes_lock:
            self.workspace.before_change(self.encryption)
        for _ in range(_LOCK_ATTEMPTS):
            try:
                return self._run_once(directory, call)
            except LockedError as error:
                locked = error
            # Two engines that lock at the same moment both back off, so a lock counts only when it is seen twice.
            if locked.locks != locks:
                locks = locked.locks
                time.sleep(random.uniform(0.05, 0.5))
            elif self.started.are_stale(locks):
                self.cancel()
            elif locks or not (checkpoints and checkpoints.remove_empty_locks(self.name)):
                break
        raise locked

    def _run_once(self, directory: Path, call: _Call) -> str:
        errors: list[Message] = []

        def on_event(event: EngineEvent) -> None:
            if isinstance(event, Message):
                if event.severity == "error":
                    errors.append(event)
                event = replace(event, text=redact(event.text, self.secrets))
            if call.listener:
                call.listener(event)

        argv, env = self.workspace.command(call.arguments), self.workspace.environment()
        if call.attribution:
            argv, env = argv + call.attribution.arguments, env | call.attribution.variables
        inherited = [] if self.lock is None else [self.lock]
        with ExitStack() as services:
            if call.listener:
                argv += services.enter_context(event_log(directory / "events", on_event))
            if call.program:
                from skyiac.engine.inline import serve_program  # Loads Pulumi's SDK, which a query can do without.

                argv += services.enter_context(serve_program(call.program))
            if call.serves_plugin:
                env = services.enter_context(serve_plugin(self.workspace.caller_directory, env))
            on_start = self.started.add if call.takes_lock else lambda pid: None
            result = run_engine(argv, directory, env, self.workspace.interrupt, inherited, on_start, call.stdin)
        if result.code != 0:
            raise explain_failure(self.name, result.stderr, errors, self.secrets)
        self.started.remove(result.pid)
        return result.stdout


def _flags(targets: Sequence[str]) -> list[str]:
    return [f"--target={urn}" for urn in targets]
