"""Plans, for a terminal."""

import sys
from collections.abc import Iterator

from skyiac.cli.output import printable, styled
from skyiac.cli.previews import money
from skyiac.compiler.plan import JobPlan, Plan
from skyiac.compiler.wording import describe_offer, summarise
from skyiac.deploy.sources import Compilation


def print_plans(compilation: Compilation) -> None:
    for plan in compilation.plans:
        print(f"{styled(f'{plan.kind} {plan.name}', 'bold', sys.stdout)}: {printable(summarise(plan))}")
        rows = [("cost", money(plan.cost.hourly)), *(_rows(plan) if isinstance(plan, Plan) else ())]
        rows += [("policy", f"{edit.policy} set {edit.path} to {edit.after}") for edit in plan.policy_changes]
        for label, text in rows:
            print(f"  {label:<10} {printable(text)}")
    if compilation.is_directory:
        print(f"\nCost of all: {money(compilation.hourly)}")


def _rows(plan: Plan) -> Iterator[tuple[str, str]]:
    yield from (("volume", f"{mount.volume} at {mount.path}") for mount in plan.mounts)
    yield from (("upload", f"{upload.source} to {upload.destination}") for upload in plan.uploads)
    yield from (("job", _describe_job(job)) for job in plan.jobs)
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
        job.setup and "with setup",
        job.preemptible and "preemptible",
    ]
    return ", ".join(str(part) for part in parts if part)
