"""Skips the engine for a stack that has not changed, so that a large directory is quick to preview.

This machine notes the inputs and the state on which the engine last had nothing left to do. While both stay as they
were, a cluster is checked through its agent, and a volume is read directly. Anything else is left to the engine.
"""

import hmac
import json
from contextlib import suppress

from skyiac.client import zipapp
from skyiac.client.client import Client
from skyiac.client.install import probe
from skyiac.client.jobs import JobStatus
from skyiac.compiler.plan import Plan
from skyiac.deploy.clusters.connection import cached_connection
from skyiac.deploy.preview.desired_stack import DesiredStack, Handles
from skyiac.errors import SkyiacError
from skyiac.home import write_private
from skyiac.provider.agent import fault_of
from skyiac.provider.inspection import is_as_recorded
from skyiac.state.state import StackState, is_bookkeeping
from skyiac.state.store import Store
from skyiac.tokens import AGENT, JOB
from skyiac.version import VERSION


def note_outcome(store: Store, desired: DesiredStack, state: StackState, handles: Handles, *, has_work: bool) -> None:
    """Records that the engine had nothing to do. Work on the same inputs is drift, and deletes that record."""
    path = store.unchanged_digest_file(state.id)
    with suppress(OSError, SkyiacError):  # The note only saves time.
        digest = _digest(store, desired, state, handles)
        if not has_work and not desired.only:
            write_private(path, digest)
        elif path.read_bytes() == digest:
            path.unlink()


def is_unchanged(store: Store, desired: DesiredStack, state: StackState, handles: Handles) -> bool:
    try:
        if store.unchanged_digest_file(state.id).read_bytes() != _digest(store, desired, state, handles):
            return False
        if isinstance(desired.plan, Plan):
            return not desired.plan.stages and _is_healthy(store, state)
        made = (each for each in state.resources if each.is_custom and not is_bookkeeping(each.type))
        return all(is_as_recorded(each.type, each.inputs, each.outputs, store.context.directory) for each in made)
    except (OSError, SkyiacError):
        return False


def _digest(store: Store, desired: DesiredStack, state: StackState, handles: Handles) -> bytes:
    """Returns a digest of all the program's inputs. It is keyed, since they include secrets."""
    mounts = desired.plan.mounts if isinstance(desired.plan, Plan) else ()
    content = [
        [VERSION, zipapp.digest(), state.fingerprint],
        [desired.plan.to_json(), dict(desired.secrets), desired.reruns],
        [handles[mount.volume] for mount in mounts],
    ]
    return hmac.digest(store.backend.passphrase().encode(), json.dumps(content, sort_keys=True).encode(), "sha256")


def _is_healthy(store: Store, state: StackState) -> bool:
    connection, job = cached_connection(store, state), state.outputs_of(JOB)
    if connection is None or job.get("earlier"):
        return False
    agent = probe(connection.nodes[0])
    if agent is None or fault_of(agent) or agent.database_id != state.outputs_of(AGENT)["database"]:
        return False
    if not (job.get("ids") and agent.jobs.get(JobStatus.FAILED_SETUP)):
        return True
    with Client(connection.nodes[0]) as client:
        return all(each.status is not JobStatus.FAILED_SETUP for each in client.jobs(job["ids"]))
