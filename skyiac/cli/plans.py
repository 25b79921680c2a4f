"""Plans, for a terminal."""

import re
import sys
from collections.abc import Iterator

import yaml

from skyiac.cli.output import note, styled
from skyiac.cli.previews import money
from skyiac.compiler.plan import JobPlan, Plan, VolumePlan
from skyiac.compiler.replicas import replica_plan
from skyiac.compiler.services import wording
from skyiac.compiler.targets import target_named
from skyiac.compiler.wording import describe_autostop, describe_offer, describe_pool, describe_stages, summarise
from skyiac.deploy.preview.sources import Compilation
from skyiac.errors import SkyiacError
from skyiac.targets import all_specs
from skyiac.text import printable


def print_plans(compilation: Compilation) -> None:
    for plan in compilation.plans:
        if isinstance(plan, Plan) and plan.service:
            noun, summary, rows = "service", wording.summarise_service(plan.service), list(_service_rows(plan))
        else:
            noun, summary = plan.kind, summarise(plan)
            cost = "about " * plan.cost.is_estimate + money(plan.cost.hourly)
            rows = [("cost", cost), *(_rows(plan) if isinstance(plan, Plan) else ())]
        print(f"{styled(f'{noun} {plan.name}', 'bold', sys.stdout)}: {printable(summary)}")
        rows += [("policy", f"{edit.policy} set {edit.path} to {edit.after}") for edit in plan.policy_changes]
        for label, text in rows:
            print(f"  {label:<10} {printable(text)}")
    if compilation.is_directory:
        print(f"\nCost of all: {money(compilation.hourly)}")


def print_manifests(compilation: Compilation) -> None:
    plans = (each for plan in compilation.plans for each in _with_first_replica(plan))
    found = [(plan, target_named(plan.placement.cloud).manifests(plan)) for plan in plans]
    without = [f"{plan.name} is on {plan.placement.infra}" for plan, manifests in found if manifests is None]
    if len(without) == len(found):
        flags = " or ".join(f"`--infra {spec.short_name}`" for spec in all_specs() if spec.has_manifests)
        raise SkyiacError("no-manifests", f"there are no manifests: {', '.join(without)}", f"pass {flags}")
    for text in without:
        note(f"{text}, and has no manifests")
    documents = [manifest for _, manifests in found for manifest in manifests or ()]
    print(yaml.dump_all(documents, Dumper=_ManifestDumper, sort_keys=False, explicit_start=True, width=120), end="")


def print_batch_scripts(compilation: Compilation) -> None:
    clusters = [stage for plan in compilation.plans if isinstance(plan, Plan) for stage in plan.stages or [plan]]
    scripts = [script for plan in clusters if (script := target_named(plan.placement.cloud).batch_script(plan))]
    if not scripts:
        where = ", ".join(f"{plan.name} is on {plan.placement.infra}" for plan in compilation.plans)
        raise SkyiacError(
            "no-manifests", f"there is no batch script: {where}", "only a cluster under a batch scheduler has one"
        )
    print("\n".join(scripts), end="")


def _with_first_replica(plan: Plan | VolumePlan) -> Iterator[Plan | VolumePlan]:
    yield plan
    if isinstance(plan, Plan) and plan.service:
        yield replica_plan(plan.service.templates[0], number=1, version=1, free_port=0)


class _ManifestDumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        # Kubernetes reads more plain words as booleans and numbers than PyYAML does.
        is_misread = tag.endswith(":str") and re.fullmatch("[yYnN]|[-+.0-9][-+._0-9eEo]*", value)
        return super().represent_scalar(tag, value, "|" if "\n" in value else "'" if is_misread else style)


def _service_rows(plan: Plan) -> Iterator[tuple[str, str]]:
    service = plan.service
    assert service
    yield "cost", wording.describe_cost(service)
    yield "front", wording.describe_front(plan)
    yield from (("scaling", text) for text in wording.describe_scaling(service.scaling))
    yield "updates", service.update.replace("_", "-")
    yield from _work_rows(service.templates[0])
    if plan.all_secrets:
        yield "secrets", ", ".join(plan.all_secrets)
    yield from (("fallback", text) for text in wording.describe_fallbacks(service))


def _work_rows(plan: Plan) -> Iterator[tuple[str, str]]:
    yield from (("volume", f"{mount.volume} at {mount.path}") for mount in plan.mounts)
    yield from (("upload", f"{upload.source} to {upload.destination}") for upload in plan.uploads)
    yield from (("job", _describe_job(job)) for job in plan.jobs if not job.builtin)


def _rows(plan: Plan) -> Iterator[tuple[str, str]]:
    yield from _work_rows(plan)
    yield from (("pipeline", text) for text in describe_stages(plan))
    if plan.pool:
        yield "size", describe_pool(plan.pool)
    if plan.autostop:
        yield "when idle", describe_autostop(plan.autostop)
    if plan.secrets:
        yield "secrets", ", ".join(plan.secrets)
    yield from (("runner-up", describe_offer(offer)) for offer in plan.runners_up)


def _describe_job(job: JobPlan) -> str:
    parts = [
        job.name,
        f"priority {job.priority:g}",
        job.accelerator and f"{job.accelerator}:{job.accelerator_count:g}",
        job.cpus and f"{job.cpus:g} CPUs",
        job.memory_gib and f"{job.memory_gib:g} GB",
        job.depends_on is not None
        and not job.restarts_always
        and f"after {' and '.join(job.depends_on) or 'no other'}",
        job.setup and "with setup",
        job.preemptible and "preemptible",
    ]
    return ", ".join(str(part) for part in parts if part)
