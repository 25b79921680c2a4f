"""Builds the argv and the environment that run a job's script on this node."""

from __future__ import annotations

import os
import pwd
from contextlib import suppress
from typing import Sequence

from skyiac.runtime import bashrc, binds, containers, ray_files
from skyiac.runtime.directory import AgentDirectory, Settings, read_text
from skyiac.runtime.tool_stubs import Toolbox

SYSTEM_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
TASK_VARIABLE = "_SKYIAC_TASK"
"""The variable that tells `skyiac.runtime.job_wrapper` which task it runs."""
TERMINAL_VARIABLE = "SKYIAC_TERMINAL"
"""The variable with which the head asks for a terminal. `skyiac.runtime.job_wrapper` gets the job's id in it."""
# A script travels in the environment: in the argv, its own `pkill -f PATTERN` would find it. A long one goes by file.
_MAX_INLINE_SCRIPT = 30_000
_RUN_SCRIPT = 'eval "unset _SKYIAC_SCRIPT; $_SKYIAC_SCRIPT"'
_RUN_PRELUDE = 'eval "unset _SKYIAC_PRELUDE; $_SKYIAC_PRELUDE"; '


def state_directory(home: str) -> str:
    """The directory for state that must vanish with the node's home, even if the agent's directory outlives that."""
    return f"{home}/.skyiac-node"


def toolbox_in(home: str) -> Toolbox:
    return Toolbox(f"{state_directory(home)}/tools", home)


class Launcher:
    def __init__(self, directory: AgentDirectory, settings: Settings) -> None:
        self.workdir = f"{settings.home}/sky_workdir"
        self._directory = directory
        self._settings = settings
        self._env = {"PATH": SYSTEM_PATH, "PYTHONUNBUFFERED": "1", **(os.environ if settings.inherit_env else {})}
        self._env.update(settings.env)
        self._bash = self._find("bash")
        self._all_devices = ",".join(name for _, name in settings.members[settings.rank].devices)
        user = _user_name()
        self._env.update({"HOME": settings.home, "USER": user, "LOGNAME": user, "SHELL": self._bash, **settings.env})
        self._wrapper_config = directory.read_wrapper_config()
        self._toolbox = toolbox_in(settings.home) if settings.installs_tools else None
        with suppress(OSError):  # A full disk must not keep the agent from starting.
            ray_files.write_start_script(settings.home)
            ray_files.write_token(settings.home, read_text(directory.ray_token))
            if self._toolbox:
                self._toolbox.write_stubs(self._bash, [settings.python, "-I", "-S", directory.zipapp, "install-tool"])
                self._toolbox.write_profiles()
        if self._wrapper_config.get("container") or directory.placement.get("container"):  # The image has its own.
            self._bash, self._toolbox = "bash", None
            for name in ("PATH", "USER", "LOGNAME", "SHELL"):
                del self._env[name]

    @property
    def needs_wrapper(self) -> bool:
        """Whether a task needs `skyiac.runtime.job_wrapper`. A bucket can be mounted at any time."""
        return bool(self._wrapper_config or self._settings.group) or os.access(self._directory.mounts, os.F_OK)

    def prepare(
        self, key: str, run: str | Sequence[str], own_env: dict[str, str], cwd: str
    ) -> tuple[list[str], dict[str, str]]:
        terminal = None
        if TERMINAL_VARIABLE in own_env:
            own_env = {name: value for name, value in own_env.items() if name != TERMINAL_VARIABLE}
            if key.endswith(".run.0"):
                terminal = key.partition("/")[0]
                run = bashrc.interactive_shell(list(own_env)) if run in ("bash", ["bash"]) else run
        env = {**self._env, **own_env, "_SKYIAC_PRELUDE": self._prelude(key, run, own_env, cwd)}
        if self._toolbox:
            script = run if isinstance(run, str) else ""
            code = self._toolbox.around(env["_SKYIAC_PRELUDE"], script, env["PATH"])
            env.update(PATH=self._toolbox.extend(env["PATH"], script), _SKYIAC_PRELUDE=code)
        prelude = _RUN_PRELUDE
        if not isinstance(run, str):
            return self._wrap(key, [self._bash, "-c", f'{prelude}"$@"', "bash", *run], env, terminal), env
        if len(run) <= _MAX_INLINE_SCRIPT:
            env["_SKYIAC_SCRIPT"] = run
        else:
            os.makedirs(state_directory(self._settings.home), exist_ok=True)
            path = f"{state_directory(self._settings.home)}/{key.replace('/', '.')}.sh"
            with open(path, "wb") as file:
                file.write(run.encode(errors="surrogateescape"))
            prelude += f"_SKYIAC_SCRIPT=$(<{_quote(path)}); command -p rm -f {_quote(path)}; "
        return self._wrap(key, [self._bash, "-c", prelude + _RUN_SCRIPT], env, terminal), env

    def prepare_builtin(self, run: str | Sequence[str], own_env: dict[str, str]) -> tuple[list[str], dict[str, str]]:
        """A command of the zipapp. It gets the agent's directory before its own arguments."""
        name, *arguments = (run.split() if isinstance(run, str) else run) or [""]
        return self._command(name, self._directory.path, *arguments), {**self._env, **own_env}

    def _wrap(self, key: str, argv: list[str], env: dict[str, str], terminal: str | None) -> list[str]:
        """Wrap `argv` in a terminal, bubblewrap and the job wrapper, as far as they are needed.

        Every setup and rank passes here. `terminal` is the job's id, if this task is to have one.
        """
        if image := self._directory.placement.get("container"):
            argv = containers.wrap(image, self._directory.local, argv, env, self.workdir, self._settings.binds)
        if terminal and self._wrapper_config.get("container"):
            env[TERMINAL_VARIABLE] = terminal
        elif terminal:  # Inside bubblewrap, which Ctrl-C would end.
            argv = self._command("terminal", "run", self._directory.path, terminal, *argv)
        if self._settings.binds and not (image or self._wrapper_config.get("container")):
            options = binds.bubblewrap_options(self._settings.binds, self._directory.bind_root)
            argv = [self._find("bwrap"), *options, "--chdir", self.workdir, "--", *argv]
        if self.needs_wrapper:
            env[TASK_VARIABLE] = key
            argv = self._command("surround", self._directory.path, *argv)
        return argv

    def _command(self, *words: str) -> list[str]:
        return [self._settings.python, "-I", "-S", self._directory.zipapp, *words]

    def _prelude(self, key: str, run: str | Sequence[str], own_env: dict[str, str], cwd: str) -> str:
        is_default = own_env.get("CUDA_VISIBLE_DEVICES") == self._all_devices  # Any other value is the task's own.
        # A container and bubblewrap start in the workdir.
        enter = "" if cwd == self.workdir else f"builtin cd {_quote(cwd)} || exit\n"
        return enter + bashrc.prelude(
            run if isinstance(run, str) else "",
            list(own_env),
            cwd,
            has_bashrc=os.access(f"{self._settings.home}/.bashrc", os.R_OK),
            unset_devices=".setup." in key and is_default,
        )

    def _find(self, program: str) -> str:
        paths = (f"{entry}/{program}" for entry in f"{self._env['PATH']}:{SYSTEM_PATH}".split(":") if entry)
        return next((path for path in paths if os.access(path, os.X_OK)), f"/usr/bin/{program}")


def _quote(text: str) -> str:
    return "'" + text.replace("'", "'\\''") + "'"


def _user_name() -> str:
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:  # Containers often run as a uid with no name.
        return str(os.getuid())
