"""The desired state of one stack, and the inline Pulumi program that declares it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pulumi

from skyiac.compiler.plan import Plan, Upload, VolumePlan
from skyiac.components.planned import PlannedCluster, PlannedVolume, Wiring
from skyiac.components.resources import PluginResource
from skyiac.lifecycle.phase import Inactive
from skyiac.state.backend import StackId
from skyiac.state.context import OperationContext
from skyiac.state.record import Record
from skyiac.tokens import RECORD

Handles = Mapping[str, Mapping[str, Any] | None]
"""Volume handles by physical name. A handle is None if it is unknown until its own stack is applied."""


@dataclass(frozen=True)
class DesiredStack:
    stack: StackId
    stored_as: StackId
    """The stack's name now. It differs under `renamed_from`: the stack is changed first, and moved last."""
    record: Record
    plan: Plan | VolumePlan
    mounted: tuple[StackId, ...] = ()
    secrets: Mapping[str, str] = field(default_factory=dict, repr=False)
    yaml: str = field(default="", repr=False)
    reruns: int = 0
    replace_job: bool = False
    no_setup: bool = False
    previewed: tuple[Upload, ...] = ()
    """The task's files as they are now. In a directory, the plan may keep a workdir's earlier digest."""
    adopt: bool = False
    takes_over: bool = False
    """Whether the stack was another file's until now."""
    resumes: Inactive | None = None
    """The phase from which it brings the cluster back."""
    retries_setup: bool = True
    """Whether a failed setup is run again. Only `up` of its own file does that."""
    resumes_pipeline: bool = False
    """Whether a pipeline's tasks that did not succeed are run again. Only `up` of its own file does that."""
    only: tuple[str, ...] = ()
    """The URNs of the resources to change, if not all."""
    directory: Path | None = None
    """Where the task's paths start, if not in the caller's directory."""

    def with_task_directory(self, context: OperationContext) -> OperationContext:
        """Returns `context` with the directory from which the task's paths start."""
        return replace(context, directory=self.directory or context.directory)

    def program(
        self, handles: Handles, on_connection: Callable[[Any], None] = lambda connection: None
    ) -> Callable[[], None]:
        def declare() -> None:
            opts = pulumi.ResourceOptions(depends_on=[self._declare_record()])
            name, label = self.plan.physical_name, self.record.label
            last: pulumi.Output[Any]
            if isinstance(self.plan, VolumePlan):
                last = PlannedVolume(name, self.plan, label, adopt=self.adopt, opts=opts).handle
            else:
                cluster = PlannedCluster(name, self.plan, self._wiring(self.plan, handles), opts)
                cluster.connection.apply(on_connection)
                last = pulumi.Output.all(cluster.job_ids, cluster.connection)
            pulumi.export("applied", pulumi.Output.unsecret(last.apply(lambda _: self.record.run)))

        return declare

    def declare_record_only(self) -> None:
        """Declares the record and nothing else: the program of a removed cluster, or of a new one that is queued."""
        self._declare_record()
        pulumi.export("applied", self.record.run)

    def _declare_record(self) -> PluginResource:
        inputs: dict[str, Any] = {"record": self.record.to_text()}
        if self.record.summary.ends_with_job or self.record.queued or self.record.service:
            secrets = {name: pulumi.Output.secret(value) for name, value in self.secrets.items()}
            inputs |= {"secrets": secrets, "yaml": pulumi.Output.secret(self.yaml)}
        return PluginResource(RECORD, "record", inputs, (), pulumi.ResourceOptions())

    def _wiring(self, plan: Plan, handles: Handles) -> Wiring:
        unknown: Any = pulumi.Output.from_input(pulumi.output.UNKNOWN)
        return Wiring(
            label=self.record.label,
            secrets=self.secrets,
            volumes={mount.volume: handles[mount.volume] or unknown for mount in plan.mounts},
            reruns=self.reruns,
            replace_job=self.replace_job,
            skips_setup=self.no_setup,
            digests={each.source: each.digest for each in self.previewed if each not in plan.uploads},
            retries_setup=self.retries_setup,
            resumes_pipeline=self.resumes_pipeline,
            yaml=self.yaml,
            group_label=self.record.group_label,
        )
