"""Replaces a backend's passphrase or key, and then the keys of its clusters.

While the backend is closed, each stack is written once: under the new key, and with its clusters' next keys in it. So
the old key never opens those. Its earlier states and the store's old keys are deleted. Then the backend is opened, and
an ordinary update takes the keys to each cluster.
"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from skyiac.deploy.maintenance import hold, service_keys
from skyiac.deploy.maintenance.cluster_keys import Waiting, has_old_keys, renew_keys
from skyiac.deploy.maintenance.store_keys import encrypt_store_anew, replaceable_keys
from skyiac.engine.checkpoints import folders_of, old_states
from skyiac.engine.deployment import Resource
from skyiac.engine.secrets import PASSPHRASE_VARIABLE, is_passphrase_of, marked_secret, revealed
from skyiac.errors import SkyiacError
from skyiac.provider.inspection import rotated_outputs
from skyiac.state import backend, backend_status
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.backend_status import BackendKey, check_of, digest_of
from skyiac.state.context import Event
from skyiac.state.encryption import wrapping_stack
from skyiac.state.locks import Locks
from skyiac.state.object_location import files_of
from skyiac.state.objects import StoreError
from skyiac.state.recovery import read_recovered
from skyiac.state.state import StackState, is_skyiac_type
from skyiac.state.store import Store


@dataclass(frozen=True)
class NewKey:
    """With neither, the default backend's generated passphrase is made anew."""

    passphrase: str | None = field(default=None, repr=False)
    provider: str | None = None


@dataclass(frozen=True)
class Rotated:
    backend: Backend
    """With its new key."""
    stacks: tuple[StackId, ...]
    """Those that this run has encrypted anew."""
    waiting: tuple[Waiting, ...]


def replaces_generated_passphrase(old: Backend) -> bool:
    return old.is_private and old.generated_passphrase_file is not None


def rotate(store: Store, wanted: NewKey | None, pause_controllers: hold.PauseControllers) -> Rotated:
    """Without `wanted`, it only takes their keys to the clusters that an earlier rotation has left waiting."""
    stacks: Sequence[StackId] = ()
    if wanted:
        backend_status.read(store.backend).require_unmoved(store.backend)
        with hold.closed(store.backend, "rotate"):
            new = _with_key(store, wanted)
            stacks = _replace_key(hold.holder_of(store), hold.holder_of(new), wanted, pause_controllers)
        store = new
    else:
        hold.reopen(store.backend)
    store.require_changeable({})
    due = [state for state in store.read_all(Kind.CLUSTER) if has_old_keys(state)]
    waiting = store.context.in_parallel(lambda state: renew_keys(store, state), due)
    # Last, when the old SSH keys no longer open the nodes that get them.
    if fronts := list(filter(service_keys.has_old_identities, store.read_all(Kind.CLUSTER))):
        with hold.closed(store.backend, "rotate"):  # A new replica's identity could be a step behind.
            pause_controllers(store.backend)
            waiting += store.context.in_parallel(partial(service_keys.renew_identities, hold.holder_of(store)), fronts)
    return Rotated(store.backend, tuple(stacks), tuple(filter(None, waiting)))


def _with_key(store: Store, wanted: NewKey) -> Store:
    passphrase = wanted.passphrase
    if not (passphrase or wanted.provider):
        if backend_status.read(store.backend).next_key is None:
            backend.forget_next_passphrase()
        passphrase = backend.next_generated_passphrase()
    elif wanted.provider:
        passphrase = os.urandom(32).hex()  # The engine wants one all the same.
    return Store(
        replace(store.backend, secrets_provider=wanted.provider, passphrase_override=passphrase), store.context
    )


def _replace_key(old: Store, new: Store, wanted: NewKey, pause_controllers: hold.PauseControllers) -> list[StackId]:
    status = backend_status.read(old.backend)
    replaces_file = replaces_generated_passphrase(old.backend) and not wanted.provider
    if wanted.passphrase and status.next_key is None:
        is_same = not old.backend.secrets_provider and wanted.passphrase == old.backend.passphrase()
        if status.key and status.key.is_of(new.backend) and (replaces_file or not is_same):
            old.context.on_event(Event("note", str(old.backend), message="it has this passphrase already"))
            return []
        if is_same:
            hint = f"{PASSPHRASE_VARIABLE} is the old one; `--resume` only goes on with the clusters that were left"
            raise SkyiacError("same-passphrase", "the new passphrase is the old one", hint)
    pause_controllers(old.backend)
    with hold.all_locked(old) as (states, locks):
        key = _begin(old, new, states, replaces_file=replaces_file)
        due = [state for state in states if state.encryption and state.encryption != key.encryption]
        old.context.in_parallel(lambda state: _encrypt_anew(old, new, state, locks, key), due)
        _delete_old_states(old)
        encrypt_store_anew(old, new, key.id, key.store_keys)
        if replaces_file:
            backend.replace_generated_passphrase(new.backend.passphrase())
        backend_status.update(old.backend, lambda now: replace(now, key=key, next_key=None))
    if replaces_file:
        backend.forget_next_passphrase()
    return [state.id for state in due]


def _begin(old: Store, new: Store, states: Sequence[StackState], *, replaces_file: bool) -> BackendKey:
    """Returns the key of the rotation that was interrupted, or else stores a new one, once every stack has opened."""
    if begun := backend_status.read(old.backend).next_key:
        if begun.is_of(new.backend):
            return begun
        if any(state.encryption == begun.encryption for state in states):
            what = f"`--secrets-provider {begun.provider}`" if begun.provider else "the same new passphrase"
            message = "an interrupted rotation has encrypted some stacks with another key than this"
            raise SkyiacError("rotation-unfinished", message, f"finish it first, with {what}")
    for state in {digest_of(state.encryption): state for state in states if state.encryption}.values():
        old.reveal(state.id)
    if replaces_file:
        _refuse_if_shared(old)
    key_id, provider = os.urandom(8).hex(), new.backend.secrets_provider
    key = BackendKey(
        id=key_id,
        encryption=dict(wrapping_stack(new).new_encryption()),
        provider=provider,
        check=None if provider else check_of(new.backend.passphrase(), key_id),
        retired=sorted({digest_of(state.encryption) for state in states if state.encryption}),
        store_keys=replaceable_keys(old),
    )
    backend_status.update(old.backend, lambda status: replace(status, next_key=key))
    return key


def _refuse_if_shared(old: Store) -> None:
    """The generated passphrase encrypts every backend for which the user has given none."""
    passphrase = old.backend.passphrase()
    for other in (each for each in Backend.used_here() if not each.is_private):
        seen = Store(other, old.context)
        with suppress(SkyiacError):  # A teammate may have rotated or moved it. If it is out of reach, assume not.
            hold.all_stacks(hold.holder_of(seen))
        states = [state for kind in Kind for state in seen.all_last_seen(kind, on_damage=lambda _: None)]
        for state in {digest_of(each.encryption): each for each in states}.values():
            if is_passphrase_of(state.encryption, passphrase):
                message = f"{state.id} in {other} is encrypted with the same generated passphrase"
                raise SkyiacError("passphrase-shared", message, "rotate that backend first, to a passphrase of its own")
    for each in {old.backend, *Backend.used_here()}:
        with suppress(StoreError):
            for name, encryption in hold.users_encryptions(each):
                if is_passphrase_of(encryption, passphrase):
                    message = f"your Pulumi stack {name} in {each} is encrypted with the same generated passphrase"
                    hint = "give it one of its own first, with `pulumi stack change-secrets-provider passphrase`"
                    raise SkyiacError("passphrase-shared", message, hint)


def _encrypt_anew(old: Store, new: Store, state: StackState, locks: Locks, key: BackendKey) -> None:
    lock = locks[state.id]
    read_recovered(old, state, lock)  # An import would drop what a killed engine had begun.
    deployment = old.stack(state.id).export(show_secrets=True, keep_marks=True)
    assert deployment
    renewed = replace(deployment, resources=tuple(map(_with_next_keys, deployment.resources)))
    new.stack(state.id, lock).import_(renewed.encrypted_with(key.encryption))
    new.read(state.id)
    old.context.on_event(Event("note", state.id.name, message="encrypted with the new key"))


def _with_next_keys(resource: Resource) -> Resource:
    if not (resource.is_custom and is_skyiac_type(resource.type)):
        return resource
    changed = rotated_outputs(resource.type, revealed(resource.inputs), revealed(resource.outputs))
    stored = {name: marked_secret(value) if is_secret else value for name, (value, is_secret) in changed.items()}
    return service_keys.with_next_identities(replace(resource, outputs=resource.outputs | stored))


def _delete_old_states(store: Store) -> None:
    """Also those of stacks that are gone. The list of each stack's updates stays."""
    if files := files_of(store.backend):
        keys = [key for kind in Kind for folder in folders_of(kind.project) for key in files.walk(folder)]
        store.context.in_parallel(files.delete, old_states(keys))
