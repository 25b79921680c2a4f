"""Finds the stack of a file whose rename was undone, as by `git revert`, which also removes its `renamed_from`."""

from collections.abc import Mapping

from skyiac.deploy.preview.orphans import came_from, file_of
from skyiac.deploy.preview.sources import Sources
from skyiac.state.backend import Kind, StackId
from skyiac.state.ownership import Principal
from skyiac.state.state import StackState
from skyiac.state.store import Store


def renamed_back(
    store: Store, principal: Principal, sources: Sources, states: Mapping[StackId, StackState]
) -> dict[StackId, StackId]:
    """Returns, for each stack that does not exist, the one that first had its name and that no file names any more."""
    missing = {each.stack: each for each in sources.files if not (states[each.stack].exists or each.loaded.group)}
    # For a cluster's own file, to read the whole backend would slow every first `up`.
    kinds = {stack.kind for stack in missing if sources.is_directory or stack.kind is Kind.VOLUME}
    named, found = {state.id for state in states.values()}, {}
    for state in (state for kind in kinds for state in store.read_all(kind) if state.record and state.id not in named):
        first = StackId(state.id.kind, state.summary.physical_name)
        if (source := missing.get(first)) is None or state.required_record.environment != source.loaded.environment:
            continue
        file = store.context.directory / source.file
        earlier = file_of(state, principal)
        is_same_file = earlier == file.resolve()
        is_gone = sources.is_directory and came_from(
            state, principal, principal.folder_of(store.context.directory / sources.path)
        )
        if (is_same_file or (is_gone and not earlier.exists())) and not state.required_record.up_flags.cluster:
            found[first] = state.id
    return found
