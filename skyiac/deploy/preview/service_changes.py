"""Says what an `up` does to a service's replicas. They are stacks of their own, so the engine's preview has none."""

from collections.abc import Iterator
from dataclasses import replace

from skyiac.compiler.plan import Plan, ServicePlan
from skyiac.compiler.replicas import edited_keys, shapes_replicas
from skyiac.compiler.services import wording
from skyiac.compiler.wording import describe_placement
from skyiac.deploy.changes import Change, Op, ServicePreview, StackPreview
from skyiac.deploy.preview.explanation import Explanation
from skyiac.tokens import REPLICA_SET

_UPDATES = {
    "rolling": "a rolling update to version {}: an old replica is drained for each new one that is ready",
    "blue_green": "a blue-green update to version {}: traffic moves once enough new replicas are ready",
}


def with_replicas(preview: StackPreview, explanation: Explanation) -> StackPreview:
    """Returns the preview of a front as that of its whole service, and any other as it is."""
    plan, record, before = explanation.desired.plan, explanation.desired.record, explanation.state.plan
    if not (isinstance(plan, Plan) and (service := plan.service) and record.service and record.run == record.last_up):
        return preview
    old = before.service if isinstance(before, Plan) and not explanation.is_new else None
    op, reasons = _change(explanation, old, service)
    changes = (
        *preview.changes,
        *[Change(plan.name, op, REPLICA_SET, f"{plan.name}-replicas", reasons)] * bool(reasons),
    )
    version = record.required_service.version
    return replace(
        preview,
        summary=wording.summarise_service(service),
        changes=changes,
        hourly_before=old.min_cost.hourly if old else preview.hourly_before,
        hourly_after=service.min_cost.hourly,
        notes=(*preview.notes, *(_notes(plan, old, op, version) if reasons else ())),
        fallbacks=(
            *wording.describe_fallbacks(service),
            *(f"the front: {each}" for each in preview.fallbacks if not old),
        ),
        service=ServicePreview(
            version=version,
            min_replicas=service.scaling.fewest,
            max_replicas=service.scaling.most,
            max_hourly=service.max_cost.hourly,
            update=service.update if op == "replace" else None,
        ),
    )


def _change(explanation: Explanation, old: ServicePlan | None, new: ServicePlan) -> tuple[Op, tuple[str, ...]]:
    """Returns what happens to the replicas, and why. With no reason, nothing does."""
    if old is None:
        return "create", (explanation.why_new,)
    record, edited = explanation.desired.record, set(edited_keys(old, new))
    was, now = explanation.state.required_record.required_service, record.required_service
    before, after = ({key: text for key, text in each.choices.items() if key in edited} for each in (old, new))
    reasons = explanation.edits(before, after)
    if now.secrets_revision != was.secrets_revision:
        reasons.append("its token or its certificate changed")
    if now.version == was.version:
        if not reasons and (place := new.templates[0].placement) != old.templates[0].placement:
            reasons.append(f"each replica that is added from now on is {describe_placement(place)}")
        return "update", tuple(reasons)
    if was.failure:
        reasons.append(f"version {was.version} failed")
    if record.up_flags.rerun:
        reasons.append("--rerun starts a new version")
    if not (was.failure or record.up_flags.rerun or any(map(_starts_a_version, edited))):
        reasons.append("secret changed")
    return "replace", tuple(reasons)


def _starts_a_version(key: str) -> bool:
    return shapes_replicas(key) or key.removeprefix("service.readiness_probe.") in ("path", "post_data", "headers")


def _notes(plan: Plan, old: ServicePlan | None, op: Op, version: int) -> Iterator[str]:
    service = plan.service
    assert service
    if old is None:
        yield f"its front is {wording.describe_front(plan)}"
    elif op == "update":
        yield "no replica is replaced"
    elif service.max_at_once is not None and service.max_at_once <= service.scaling.fewest:
        rest = ", and requests wait meanwhile" * (service.max_at_once == 1)
        yield f"there is no room for another replica, so an old one is removed before version {version} starts{rest}"
    else:
        yield _UPDATES[service.update].format(version)
    if old is None or old.scaling != service.scaling:
        yield from wording.describe_scaling(service.scaling)
    if service.min_cost != service.max_cost:
        yield f"it costs {wording.describe_cost(service)}"
