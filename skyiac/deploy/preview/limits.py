"""What a proposal asks of the limits over the whole backend."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from skyiac.deploy.limits.check import read_totals
from skyiac.deploy.limits.demand import demand_of
from skyiac.deploy.preview.engine_preview import StackProposal
from skyiac.deploy.preview.removal import Removal
from skyiac.deploy.preview.sources import Source, Sources
from skyiac.lifecycle.limits import Demand, Limits, LimitTotal, tightest
from skyiac.loader.limits import limits_in, load_limits
from skyiac.state.replicas import replicas_of
from skyiac.state.store import Store


def limits_of(source: Source) -> dict[str, float]:
    """Returns the limits in the config of a file. Each task of a pipeline can have its own."""
    return tightest(map(limits_in, source.loaded.configs))


def demand_for(store: Store, sources: Sources, stacks: Sequence[StackProposal], removals: Sequence[Removal]) -> Demand:
    """Returns the demand of a proposal. One that adds nothing has no limits."""
    files = {source.stack: source for source in sources.files}
    names = {each.state.id: each.desired.stack for each in stacks}

    @cache
    def without_file() -> Limits:
        return load_limits(store.context.directory)

    return demand_of(
        [(each.state, each.desired.record) for each in stacks if each.engine_plan],
        [each.state for each in removals],
        lambda state: limits_of(files[names[state.id]]) if names[state.id] in files else without_file(),
        {
            each.state.id: [replica for replica in replicas_of(store, each.state).values() if replica.record]
            for each in stacks
            if each.engine_plan and each.desired.record.service and each.desired.stack in files
        },
    )


def totals_to_show(store: Store, sources: Sources, demand: Demand) -> tuple[LimitTotal, ...]:
    """Returns the totals for a preview, which shows them even if it adds nothing."""
    return tuple(read_totals(store, replace(demand, limits=demand.limits or tightest(map(limits_of, sources.files)))))
