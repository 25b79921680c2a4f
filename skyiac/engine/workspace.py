"""The engine, set up for one project in one backend."""

import json
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from skyiac.engine.checkpoints import Checkpoints, directory_of
from skyiac.engine.failures import EMPTY_BACKEND, explain_failure
from skyiac.engine.finder import find_engine
from skyiac.engine.plugin import launcher_directory
from skyiac.engine.process import Interrupt, run_engine
from skyiac.engine.secrets import PASSPHRASE_VARIABLE, Encryption
from skyiac.engine.variables import with_absolute_paths
from skyiac.engine.version import require_supported
from skyiac.home import skyiac_home

_SETTINGS = {
    "PULUMI_SKIP_UPDATE_CHECK": "true",
    "PULUMI_EXPERIMENTAL": "true",  # for --save-plan and --plan
    "PULUMI_DEBUG_COMMANDS": "true",  # for --event-log
    "PULUMI_AUTOMATION_API": "true",
    # Either would store the state in a form that skyiac does not read directly.
    "PULUMI_DIY_BACKEND_GZIP": "false",
    "PULUMI_DIY_BACKEND_LEGACY_LAYOUT": "false",
}


@dataclass(frozen=True)
class Workspace:
    """The settings that all runs of the engine share.

    The constructor refuses an unsupported engine or backend layout, so call it before changing anything.
    """

    project: str
    backend_url: str
    passphrase: str = field(repr=False)
    secrets_provider: str | None = None
    """The URL of the key service for new stacks. None means the passphrase."""
    caller_directory: Path = field(default_factory=Path.cwd)
    """Where relative paths start for skyiac's plugin."""
    interrupt: Interrupt = field(default_factory=Interrupt)
    engine: Path = field(default_factory=find_engine)
    plugin_variables: Mapping[str, str] = field(default_factory=dict)
    """Variables for the clouds' plugins. The user's own override them."""
    before_change: Callable[[Encryption], None] = lambda encryption: None
    """Raises if a stack that has this encryption may not be changed now."""

    def __post_init__(self) -> None:
        require_supported(self.engine, self.environment())
        if self.checkpoints:
            self.checkpoints.require_known_layout()

    @property
    def checkpoints(self) -> Checkpoints | None:
        """The stacks' files, if the backend is a directory."""
        directory = directory_of(self.backend_url)
        return Checkpoints.in_backend(directory, self.project) if directory else None

    def list_stacks(self) -> dict[str, object]:
        """Returns a JSON value for each stack's name, which differs after the stack has changed."""
        with self.project_directory() as directory:
            result = run_engine(self.command(["stack", "ls", "--json"]), directory, self.environment(), self.interrupt)
        if result.code != 0:
            if (error := explain_failure(self.project, result.stderr, (), ())).code == EMPTY_BACKEND:
                return {}
            raise error
        return {entry["name"].rpartition("/")[2]: entry for entry in json.loads(result.stdout)}

    def command(self, arguments: Sequence[str]) -> list[str]:
        return [str(self.engine), "--non-interactive", "--color=never", *arguments]

    def environment(self) -> dict[str, str]:
        """Returns the variables for an engine that runs in a `project_directory`, and for its plugins."""
        env = {**self.plugin_variables, **with_absolute_paths(os.environ), **_SETTINGS}
        env.pop("PULUMI_STACK", None)
        env["SKYIAC_HOME"] = str(skyiac_home())
        env["SKYIAC_CALLER_DIRECTORY"] = str(self.caller_directory.absolute())
        env[PASSPHRASE_VARIABLE] = self.passphrase
        # Attribute files are not written atomically: an empty one, left by a kill, would make the stack unreadable.
        env["PULUMI_BACKEND_URL"] = "file://./state?metadata=skip" if self.checkpoints else self.backend_url
        if not self.backend_url.startswith(("https://", "http://")):  # There, the user's login is needed.
            env.setdefault("PULUMI_HOME", str(skyiac_home() / "pulumi"))
        return env

    @contextmanager
    def project_directory(self) -> Iterator[Path]:
        """Yields a temporary Pulumi project for the engine to run in."""
        plugins = {"providers": [{"name": "skyiac", "path": str(launcher_directory())}]}
        with tempfile.TemporaryDirectory(prefix="skyiac-") as name:
            directory = Path(name)
            project = {"name": self.project, "runtime": "python", "plugins": plugins}
            (directory / "Pulumi.yaml").write_text(yaml.safe_dump(project))
            # A link, because the engine reads the path as a URL, in which `%`, `?` and `#` have a meaning.
            if backend := directory_of(self.backend_url):
                (directory / "state").symlink_to(backend)
            yield directory
