"""What a task can reach and what can reach it, which a reviewer must see in any change of it."""

import os
from dataclasses import replace
from typing import Any

from skyiac.compiler.lowering import Compiled
from skyiac.compiler.plan import Plan
from skyiac.deploy.changes import StackPreview
from skyiac.state.state import StackState

_OPEN = ("open-to-internet", "open-ports")


def with_access(preview: StackPreview, compiled: Compiled[Any], state: StackState) -> StackPreview:
    if not isinstance(plan := compiled.plan, Plan):
        return preview
    before = state.plan if isinstance(state.plan, Plan) else None
    return replace(
        preview,
        secrets=tuple(_marked(_secrets(plan), _secrets(before) if before else None)),
        uploads=tuple(_marked(_uploads(plan), _uploads(before) if before else None)),
        exposure=tuple(_exposure(plan, compiled)),
    )


def _marked(now: list[str], before: list[str] | None) -> list[str]:
    return [each if before is None or each in before else f"{each} (new)" for each in now]


def _secrets(plan: Plan) -> list[str]:
    return list(plan.all_secrets)


def _uploads(plan: Plan) -> list[str]:
    plans = (plan, *plan.stages, *(plan.service.templates if plan.service else ()))
    pairs = [(upload.source, upload.destination) for each in plans for upload in each.uploads]
    buckets = (bucket for each in plans if each.sources for bucket in each.sources.buckets)
    pairs += [(upload.source, bucket.url) for bucket in buckets for upload in bucket.uploads]
    return [
        f"{source}{' (outside this directory)' * _is_outside(source)} → {to}" for source, to in dict.fromkeys(pairs)
    ]


def _is_outside(source: str) -> bool:
    return os.path.normpath(source).startswith(("/", "~", "../")) or os.path.normpath(source) == ".."


def _exposure(plan: Plan, compiled: Compiled[Any]) -> list[str]:
    """A target with a firewall says who may connect. On any other, skyiac cannot know."""
    said = list(dict.fromkeys(found.message for found in compiled.diagnostics if found.code in _OPEN))
    if said or not plan.ports:
        return said
    ports = ", ".join(map(str, plan.ports)) if len(plan.ports) < 10 else f"{plan.ports[0]} to {plan.ports[-1]}"
    has_balancer = any(found.code == "load-balancer" for found in compiled.diagnostics)
    how = "a load balancer, which is usually public" if has_balancer else f"the network of {plan.placement.infra}"
    return [f"TCP {ports}, through {how}"]
