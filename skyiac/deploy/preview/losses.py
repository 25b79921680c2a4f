"""What a change would destroy, and the guard that refuses it unless the user has named it."""

from collections.abc import Collection, Sequence

from skyiac.components.targets import Json, resources_for
from skyiac.deploy.changes import Change
from skyiac.errors import SkyiacError
from skyiac.state.state import StackState
from skyiac.tokens import BUCKET

RESULTS = "whatever jobs have left on its disk"
DATA = "all the data in it"
WORK = "the progress of unfinished jobs, since it restarts the node"
SCRATCH = "all that is on its instance disks, which are blank after a stop"
BUCKET_DATA = "all its objects, if this cluster made it"
AUTODOWN = "whatever jobs have left on the nodes, which autodown removes"
AUTOSTOP_SCRATCH = "all that is on the instance disks, which autostop wipes"
TIME_LIMIT = "the progress of unfinished jobs, which the time limit stops"
INLINE_VOLUME = "whatever jobs have left in the inline volume"
UNMOUNTED = "the progress of unfinished jobs, whose mount is taken away"
REFETCHED = "the data of unfinished jobs, which another download or copy replaces"
CANCELLED = "the progress of the running job, which is cancelled"
OVERWRITTEN = "the files that are overwritten"

ONCE_A_JOB_HAS_RUN = (RESULTS, AUTODOWN, AUTOSTOP_SCRATCH, INLINE_VOLUME)
WHILE_A_JOB_IS_UNFINISHED = (WORK, TIME_LIMIT, UNMOUNTED, REFETCHED)


def loss_from(state: StackState, type_token: str, op: str, changed: Sequence[str], old_inputs: Json) -> str | None:
    """`RESULTS`, which counts only once a job has run, `WORK`, only while one is unfinished, another loss, or None."""
    if op == "create" or not state.plan:
        return None
    if type_token == BUCKET:
        return BUCKET_DATA if op == "delete" and not old_inputs.get("persistent") else None
    loss = resources_for(state.plan["placement"]["cloud"]).loss(type_token, op, changed, old_inputs)
    return {"results": RESULTS, "data": DATA, "work": WORK, "scratch": SCRATCH, None: None}[loss]


def guard(changes: Sequence[Change], allowed: Collection[str]) -> None:
    """`allowed` names stacks or resources."""
    refused = [change for change in changes if change.loss and not {change.stack, change.name} & set(allowed)]
    if refused:
        losses = "; ".join(dict.fromkeys(map(_describe, refused)))
        flags = " ".join(f"--allow-loss {stack}" for stack in dict.fromkeys(change.stack for change in refused))
        flags += ", or --replace-job" * all(change.loss == CANCELLED for change in refused)
        raise SkyiacError(
            "would-lose-data", f"nothing was changed, since {losses}", f"save what you need, then pass {flags}"
        )


def _describe(change: Change) -> str:
    files = f" ({'; '.join(change.reasons)})" if change.loss == OVERWRITTEN else ""
    return f"to {change.op} {change.name} loses {change.loss}{files}"
