"""Turns a proposal into a saved plan."""

from dataclasses import replace
from pathlib import Path

from skyiac.compiler.overrides import Overrides
from skyiac.compiler.webhooks import NOTIFY_URL
from skyiac.deploy.preview.draft import uploads_of
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.proposal import Proposal
from skyiac.deploy.preview.sources import Source
from skyiac.deploy.saved_plans.saved_plan import Keys, SavedPlan, SavedRemoval, SavedStack, signed_text
from skyiac.deploy.saved_plans.signing import new_keys
from skyiac.home import write_private
from skyiac.loader.layers import without_webhook
from skyiac.state.backend import Backend
from skyiac.version import VERSION


def save_plan(proposal: Proposal, overrides: Overrides, path: Path) -> None:
    backend, sources = proposal.store.backend, {source.stack: source for source in proposal.sources.files}
    keys = new_keys(proposal.store)
    are_secret = {name for source in sources.values() for name in source.loaded.secrets}
    envs = {name: value for name, value in overrides.envs.items() if name not in {*are_secret, NOTIFY_URL}}
    config = tuple(map(without_webhook, overrides.config))
    plan = SavedPlan(
        skyiac_plan=1,
        skyiac_version=VERSION,
        id=keys.plan_id,
        path=proposal.sources.path,
        backend=backend_name(backend, proposal.store.context.directory),
        overrides=replace(overrides, envs=envs, config=config, secrets={}, secret_files=()),
        stacks=tuple(_saved(each, sources[each.desired.stack], keys, proposal) for each in proposal.stacks),
        removals=tuple(
            SavedRemoval(preview=each.preview, run=each.state.record.run)
            for each in proposal.removals
            if each.state.record and not each.state.is_replica  # They come and go, and are listed again.
        ),
        orphans=proposal.orphans,
    )
    write_private(path, signed_text(plan, keys).encode())


def backend_name(backend: Backend, directory: Path) -> str | None:
    """Returns a name for the backend that is the same from any checkout, even if it is inside the checkout."""
    if backend.is_private:
        return None
    if backend.directory and backend.directory.is_relative_to(directory):
        return f"file://./{backend.directory.relative_to(directory)}"
    return str(backend)


def _saved(each: StackProposal, source: Source, keys: Keys, proposal: Proposal) -> SavedStack:
    desired = each.desired
    return SavedStack(
        preview=each.preview,
        plan=desired.plan,
        record=replace(desired.record, plan={}),
        stored_as=desired.stored_as.name,
        fingerprint=each.state.fingerprint,
        file_digest=keys.of_text(source.text),
        uploads=uploads_of(each.compiled.plan),
        secret_digests={name: keys.of_secret(name, value) for name, value in desired.secrets.items()},
        is_implied=source.is_implied,
        is_left_alone=desired.stack in proposal.left_alone,
        reruns=desired.reruns,
        replace_job=desired.replace_job,
        no_setup=desired.no_setup,
        at_risk=each.at_risk,
        encryption=dict(each.encryption),
        engine_plan=dict(each.engine_plan) if each.engine_plan else None,
    )
