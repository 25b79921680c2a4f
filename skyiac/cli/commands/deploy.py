"""`compile`, `preview` and `up`."""

from dataclasses import replace
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from skyiac.cli.names import cluster_names
from skyiac.cli.output import ExitCode, Format, ReasonOption, YesOption, exit_callbacks, print_json, say
from skyiac.cli.overrides import with_overrides
from skyiac.compiler.overrides import Overrides
from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.deploy.apply.update import UpResult
    from skyiac.state.store import Store


class CompileFormat(str, Enum):
    TEXT = "text"
    JSON = "json"
    MANIFESTS = "manifests"
    SBATCH = "sbatch"


class PreviewFormat(str, Enum):
    TEXT = "text"
    JSON = "json"
    MARKDOWN = "markdown"


_PATH = typer.Argument(metavar="PATH", help="A task file, a volume file, or a directory of them.", show_default=False)
ClusterOption = Annotated[
    str | None,
    typer.Option("--cluster", "-c", metavar="NAME", help="The cluster's name.", autocompletion=cluster_names),
]
RerunOption = Annotated[bool, typer.Option("--rerun", help="Submit the job again, though nothing changed.")]
ReplaceJobOption = Annotated[
    bool, typer.Option("--replace-job", help="Cancel the task's earlier job if it still runs.")
]
NoSetupOption = Annotated[bool, typer.Option("--no-setup", help="Submit the job without its `setup`.")]
ReplanOption = Annotated[bool, typer.Option("--replan", help="Place the cluster anew, though where it is still fits.")]
TakeOverOption = Annotated[bool, typer.Option("--take-over", help="Change a stack of another project or user.")]
PruneOption = Annotated[bool, typer.Option("--prune", help="Delete the directory's stacks that no file names.")]
RetryOption = Annotated[
    bool, typer.Option("--retry-until-up", "-r", help="With no capacity or quota anywhere, wait and try again.")
]
IdleOption = Annotated[
    int | None,
    typer.Option(
        "--idle-minutes",
        "--idle-minutes-to-autostop",
        "-i",
        metavar="MINUTES",
        min=0,
        help="Stop the cluster once it has been idle for this long.",
    ),
]
DownOption = Annotated[bool, typer.Option("--down", help="Remove the cluster once it is idle, instead of stopping it.")]
AllowLossOption = Annotated[
    list[str] | None,
    typer.Option("--allow-loss", metavar="NAME", help="Agree to lose this stack's or resource's data."),
]


@with_overrides
def compile_(
    path: Annotated[str, _PATH],
    overrides: Overrides,
    cluster: ClusterOption = None,
    output: Annotated[
        CompileFormat,
        typer.Option(
            "--format", help="How to print the result. `manifests` is for `kubectl`, and `sbatch` is a batch script."
        ),
    ] = CompileFormat.TEXT,
) -> None:
    """Print the plan, its cost and the runners-up. Needs no engine."""
    from skyiac.cli.diagnostics import report
    from skyiac.cli.plans import print_batch_scripts, print_manifests, print_plans
    from skyiac.deploy.preview.sources import compile_path

    compilation = compile_path(path, cluster, overrides, Path.cwd())
    report(compilation.diagnostics)
    if output is CompileFormat.JSON:
        print_json(compilation.to_json())
    elif output is CompileFormat.MANIFESTS:
        print_manifests(compilation)
    elif output is CompileFormat.SBATCH:
        print_batch_scripts(compilation)
    else:
        print_plans(compilation)


@with_overrides
def preview(
    path: Annotated[str, _PATH],
    overrides: Overrides,
    cluster: ClusterOption = None,
    output: Annotated[PreviewFormat, typer.Option("--format", help="How to print the result.")] = PreviewFormat.TEXT,
    save_plan: Annotated[str | None, typer.Option(metavar="FILE", help="Save the plan, for `up --plan`.")] = None,
    check: Annotated[bool, typer.Option("--check", help="Exit with 3 if anything would change.")] = False,
    rerun: RerunOption = False,
    replace_job: ReplaceJobOption = False,
    no_setup: NoSetupOption = False,
    replan: ReplanOption = False,
    idle_minutes: IdleOption = None,
    down: DownOption = False,
    take_over: TakeOverOption = False,
    prune: PruneOption = False,
) -> int:
    """Show what `up` would change, and change nothing."""
    from skyiac import api
    from skyiac.cli.diagnostics import report
    from skyiac.cli.markdown import render_markdown
    from skyiac.cli.previews import print_preview
    from skyiac.cli.progress import Display

    with Display().working("Previewing"):
        found = api.preview(
            path,
            cluster=cluster,
            overrides=replace(overrides, idle_minutes=idle_minutes, down=down),
            rerun=rerun,
            replace_job=replace_job,
            replan=replan,
            take_over=take_over,
            prune=prune,
            no_setup=no_setup,
            save_plan=save_plan,
        )
    report(found.diagnostics)
    if output is PreviewFormat.JSON:
        print_json(found.to_json())
    elif output is PreviewFormat.MARKDOWN:
        print(render_markdown(found), end="")
    else:
        print_preview(found)
    if save_plan:
        say(f"Saved. `skyiac up --plan {save_plan}` applies it.")
    return ExitCode.DIFFERENCES if check and found.changes else ExitCode.OK


@with_overrides
def up(
    overrides: Overrides,
    path: Annotated[str | None, _PATH] = None,
    cluster: ClusterOption = None,
    plan: Annotated[str | None, typer.Option(metavar="FILE", help="Apply a saved plan, instead of PATH.")] = None,
    yes: YesOption = False,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Do not follow the job, or wait for the service.")
    ] = False,
    rerun: RerunOption = False,
    replace_job: ReplaceJobOption = False,
    no_setup: NoSetupOption = False,
    replan: ReplanOption = False,
    idle_minutes: IdleOption = None,
    down: DownOption = False,
    retry_until_up: RetryOption = False,
    queue: Annotated[
        bool, typer.Option("--queue", help="With no capacity, quota or room under a limit, wait in the launch queue.")
    ] = False,
    allow_loss: AllowLossOption = None,
    take_over: TakeOverOption = False,
    prune: PruneOption = False,
    reason: ReasonOption = None,
    output: Annotated[
        Format, typer.Option("--format", help="`json` prints what was applied, and detaches.")
    ] = Format.TEXT,
) -> int:
    """Preview, ask, apply, then follow the job. It exits with the job's status.

    For a service it waits until the replicas are ready, and prints the endpoint.
    """
    from skyiac.cli.applying import show_and_apply
    from skyiac.cli.attach import attach, attach_when_launched
    from skyiac.cli.attach_group import attach_group
    from skyiac.cli.billing import BillingSummary
    from skyiac.cli.pending import say_pending
    from skyiac.cli.progress import Display
    from skyiac.cli.services import serve
    from skyiac.deploy.apply.autostop import release_autostop
    from skyiac.deploy.groups.launch import groups_in
    from skyiac.deploy.preview.draft import Request
    from skyiac.deploy.preview.proposal import propose
    from skyiac.deploy.saved_plans.load import reopen

    display = Display(reason)
    overrides = replace(overrides, idle_minutes=idle_minutes, down=down)
    request = Request(path or "", cluster, overrides, rerun, replace_job, replan, take_over, prune, no_setup)
    if plan is None and path is not None:
        proposing = propose(request, display.context, to_apply=True)
    elif plan and request == Request(
        "",
        overrides=Overrides(
            secrets=overrides.secrets, secret_files=overrides.secret_files, environment=overrides.environment
        ),
    ):
        proposing = reopen(plan, overrides, display.context)
    elif plan:
        message = "a saved plan is applied as it is: it takes no PATH, and no flag that would change it"
        raise SkyiacError("usage", message, "give those to `skyiac preview --save-plan`")
    else:
        raise SkyiacError("usage", "nothing to bring up", "give a PATH, or --plan FILE")

    billing = BillingSummary()
    exit_callbacks.append(billing.report)
    proposal, result = show_and_apply(
        billing.tracking(proposing), display, yes=yes, allow_loss=allow_loss or (), until_up=retry_until_up, queue=queue
    )
    store = proposal.store
    is_detached = detach or output is Format.JSON or proposal.sources.is_directory
    result = serve(store, result, detach=detach, waits_for_nodes=queue or retry_until_up, follows=not is_detached)
    _announce(store, result)
    if output is Format.JSON:
        applied = {"jobs": result.jobs, "pending": result.pending, "endpoints": result.endpoints}
        print_json(result.preview.to_json() | applied)
    elif result.endpoints:
        print(*result.endpoints.values(), sep="\n")
    for name, reason in result.pending.items():
        if not is_detached:
            return attach_when_launched(store, name)
        say_pending(name, reason)
    if not is_detached and (group := next(iter(groups_in(proposal)), None)):
        return attach_group(store, group, has_down_flag=proposal.stacks[-1].desired.record.up_flags.down)
    if is_detached or not any(result.jobs.values()):
        release_autostop(store, list(result.jobs))
        return ExitCode.OK
    cluster_stack = proposal.stacks[-1].desired  # Its disks come before it.
    return attach(store, cluster_stack.stack, cluster_stack.record)


def _announce(store: "Store", result: "UpResult") -> None:
    from skyiac.cli.pending import say_launched

    changed = {stack.name for stack in result.preview.stacks if stack.changes}
    for name, ids in result.jobs.items():
        if name in changed or len(result.jobs) == 1:
            jobs = f"; its {'jobs are' if len(ids) > 1 else 'job is'} {', '.join(map(str, ids))}" if ids else ""
            again = " (--rerun submits it again)" if ids and name not in changed else ""
            say_launched(store, name, jobs + again)
