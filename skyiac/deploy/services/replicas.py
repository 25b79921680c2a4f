"""Puts a service's new replica in the launch queue, and deletes one that it has given up."""

import secrets
import time
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from skyiac.client.service.ports import free_port
from skyiac.compiler.replicas import replica_plan
from skyiac.deploy.apply.destroy import save_and_destroy
from skyiac.deploy.job_records.outlook import Halted, Lost, outlook_for
from skyiac.deploy.launch_queue.enqueue import Enqueuer
from skyiac.deploy.limits.usage import user_of
from skyiac.deploy.preview.desired_stack import DesiredStack
from skyiac.lifecycle.service.model import Addition
from skyiac.state.backend import StackId
from skyiac.state.locks import Locks
from skyiac.state.queued_launch import QueuedLaunch
from skyiac.state.record import Record
from skyiac.state.replicas import replica_stack
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import RECORD


def enqueue_replica(store: Store, front: StackState, addition: Addition, values: Mapping[str, str], yaml: str) -> None:
    """`values` are the wanted version's secrets. It does nothing if the name is taken, as by another round."""
    service, parent, port = front.cluster_plan.service, front.required_record, free_port()
    assert service
    version = parent.required_service.version
    plan, *fallbacks = (replica_plan(service.templates[at], addition.id, version, port) for at in addition.templates)
    stack, run = replica_stack(front.id.name, addition.id), secrets.token_hex(8)
    record = Record(
        run=run,
        label=secrets.token_hex(6),
        owner=parent.owner,
        file=parent.file,
        folder=parent.folder,
        flags=[],
        plan=plan.to_json(),
        workspace=parent.workspace,
        environment=parent.environment,
        last_up=run,
        limits=parent.limits,
        user=user_of(front),
        requires_saved_plan=parent.requires_saved_plan,
    )
    own = {name: values[name] for each in (plan, *fallbacks) for name in each.secrets}
    store = Store(store.backend, replace(store.context, directory=Path(front.outputs_of(RECORD)["made_in"])))
    with ExitStack() as held:
        locks = Locks(store, held)
        if not (state := locks.read(stack)).exists:
            desired = DesiredStack(stack, stack, record, plan, secrets=own, yaml=yaml)
            launch = QueuedLaunch(time.time(), record.to_json(), [each.to_json() for each in fallbacks])
            Enqueuer(store, locks, desired, state, front.encryption).put(launch)


def delete_replica(store: Store, stack: StackId) -> None:
    """Saves its logs if it runs. One that is off is not started for them, since that may find no capacity."""
    with ExitStack() as held:
        locks = Locks(store, held)
        if (state := locks.read(stack)).exists:
            outlook = outlook_for(store, state)
            save_and_destroy(store, state, locks, Lost("it is off") if isinstance(outlook, Halted) else outlook)
