"""`exec`."""

import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from skyiac.cli import submitted
from skyiac.cli.command_words import with_separator
from skyiac.cli.names import ClusterName
from skyiac.cli.output import Format, FormatOption, warn
from skyiac.cli.overrides import with_overrides
from skyiac.cli.sweep_flags import Batch, with_batch
from skyiac.compiler.overrides import Overrides
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.compiler.diagnostics import Diagnostic


class Command(TyperCommand):
    """A command that keeps its raw arguments: the parser drops `--`, which tells a one-word command from a file."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        takes_value = {
            name: not getattr(option, "is_flag", False)
            for option in self.get_params(ctx)
            for name in (*option.opts, *option.secondary_opts)
            if name.startswith("-")
        } | {"-it": False, "-ti": False}
        ctx.meta["arguments"] = with_separator(args, takes_value)
        return super().parse_args(ctx, list(ctx.meta["arguments"]))


@with_overrides
@with_batch
def execute(
    context: typer.Context,
    cluster: ClusterName,
    overrides: Overrides,
    batch: Batch,
    words: Annotated[list[str] | None, typer.Argument(metavar="FILE | [--] COMMAND...", show_default=False)] = None,
    detach: Annotated[bool, typer.Option("--detach", "--detach-run", "-d", help="Do not follow the job.")] = False,
    preemptible: Annotated[
        bool | None, typer.Option("--preemptible/--no-preemptible", help="Let a more urgent job evict it.")
    ] = None,
    max_runtime: Annotated[str | None, typer.Option(metavar="TIME", help="End it after so long: 90s, 2h.")] = None,
    terminal: Annotated[
        bool, typer.Option("--interactive", "--tty", "-i", "-t", help="Give it a terminal. With no command, a shell.")
    ] = False,
    output: FormatOption = Format.TEXT,
) -> int:
    """Queue work on a running cluster, then follow it.

    A COMMAND of one word is a bash script, and several are an argv, kept exactly. Put `--` before one that has flags
    like skyiac's. A FILE syncs its workdir, and skips its setup. A job reserves half a CPU unless it says otherwise,
    and `--cpus 0` reserves none. `--gpus 2` takes two accelerators of any kind.
    """
    from skyiac.cli.controller import leave_to_controller
    from skyiac.client.sent import warnings
    from skyiac.deploy.clusters.connection import find, open_store
    from skyiac.deploy.clusters.execution import Execution, environment_of
    from skyiac.state.parents import refuse_service

    arguments, words = context.meta["arguments"], words or []
    if terminal and (detach or batch.is_sweep or output is Format.JSON):
        raise SkyiacError("usage", "-it opens one terminal, now", "leave out -d, --format json and a sweep's flags")
    is_command = (terminal and not words) or _is_command(arguments, words)
    hint = "`skyiac ssh {service} --replica ID -- COMMAND` runs a command there, and `skyiac up` updates the service"
    refuse_service(store := open_store(), cluster, "takes no other jobs", hint)
    connection = find(cluster, store)
    envs = {**overrides.envs, **batch.first_row}
    environment = environment_of(store, cluster, Path.cwd())
    overrides = replace(overrides, preemptible=preemptible, max_runtime=max_runtime, envs=envs, environment=environment)
    execution = Execution(connection, overrides, Path.cwd(), _report, warn)
    specs = execution.of_command(words or ["bash"]) if is_command else execution.of_file(words[0])
    if batch.grid and not is_command:
        batch.check_task(specs[0].yaml or "")
    entrypoint = _entrypoint(arguments, {name for spec in specs for name in spec.secrets})
    specs = [replace(spec, entrypoint=entrypoint, after=batch.after, after_any=batch.after_any) for spec in specs]
    if terminal and specs[1:]:
        raise SkyiacError("usage", "-it opens one terminal, and this file is a pipeline", "give one task or a command")
    with connection.client() as client:
        for warning in warnings(client, connection.nodes[0], with_workdir=not specs[0].version):
            warn(warning)
        if terminal:
            from skyiac.cli.terminal import run_attached

            return run_attached(client, connection, replace(specs[0], terminal=True))
        ids = client.submit_many(
            specs, num_jobs=batch.num_jobs, chain=True, grid=batch.grid, max_parallel=batch.max_parallel
        )
        leave_to_controller(store, [cluster], is_quick=True)
        if detach and batch.after:
            submitted.warn_of_cancelled(client, ids)
        return submitted.report(client, ids, detach=detach, output=output)


def _is_command(arguments: Sequence[str], words: Sequence[str]) -> bool:
    after = arguments[arguments.index("--") + 1 :] if "--" in arguments else None
    if after is None and len(words) == 1:
        return False
    if words and after == words:
        return True
    raise SkyiacError("usage", "give either one task file, or a command", "see `skyiac exec --help`")


def _entrypoint(arguments: Sequence[str], secrets: Collection[str]) -> str:
    from skyiac.compiler.source import without_credentials

    def masked(word: str) -> str:
        assignment = re.match(r"(?:--[a-z]+=)?(\w+)=", word)
        return f"{assignment[0]}<redacted>" if assignment and assignment[1] in secrets else without_credentials(word)

    return shlex.join(["skyiac", "exec", *map(masked, arguments)])


def _report(diagnostics: Sequence["Diagnostic"]) -> None:
    from skyiac.cli.diagnostics import report

    report(diagnostics)
