"""The inputs and outputs of the package's components. These models check a program's inputs, and give the schema."""

from dataclasses import dataclass
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from skyiac.compiler.model.task_file import ResourcesSpec, TaskFile
from skyiac.compiler.model.volume import CLOUDS_OF_TYPE, VolumeSpec
from skyiac.tokens import CLUSTER, SERVICE, VOLUME


@dataclass(frozen=True)
class Reference:
    """Marks a value that is a resource of this package."""

    token: str


@dataclass(frozen=True)
class MayBeOutput:
    """Marks a string that may be a secret, or another resource's output."""


MountedVolume = Annotated[Any, Reference(VOLUME)]
Variables = dict[str, Annotated[Any, MayBeOutput()]]


def _described(description: str, default: object = None) -> Any:
    return Field(default, description=description)


def _key_of(model: type[BaseModel], name: str, more: str = "") -> Any:
    """Returns an optional field that is described as a file's key is."""
    return _described(f"{model.model_fields[name].description} {more}".strip())


def _output(description: str, *, secret: bool = False) -> Any:
    return Field(description=description, json_schema_extra={"secret": True} if secret else None)


class Properties(BaseModel):
    """A field has the name of the Python component's argument or attribute, and the schema has it in camel case."""

    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", coerce_numbers_to_str=True, hide_input_in_errors=True
    )


class _TaskInputs(Properties):
    infra: str | None = _key_of(ResourcesSpec, "infra")
    accelerators: str | None = _described("The accelerators of each node, such as `H100:8`.")
    cpus: str | None = _key_of(ResourcesSpec, "cpus")
    memory: str | None = _key_of(ResourcesSpec, "memory")
    num_nodes: int | None = _key_of(TaskFile, "num_nodes")
    use_spot: bool | None = _key_of(ResourcesSpec, "use_spot")
    workdir: str | None = _described("A local directory that becomes `~/sky_workdir`.")
    envs: Variables | None = _described("Variables for `setup` and `run`. A value may be another resource's output.")
    secrets: Variables | None = _described(
        "Variables whose values are never shown or stored in clear. A value may be another resource's output."
    )
    named_volumes: list[MountedVolume] | None = _described("The volumes that the task mounts by name.")


class ClusterInputs(_TaskInputs):
    """Nodes, their job queue and a job, from a task file or from inputs. Paths start from the program's directory."""

    task: str | None = _described("A task file. The inputs that are also flags of `skyiac up` go over its keys.")
    priority: int | None = _described("The job's priority in the cluster's queue: higher first.")
    setup: str | None = _key_of(TaskFile, "setup", "Not with `task`.")
    run: str | None = _key_of(TaskFile, "run", "Not with `task`.")
    file_mounts: dict[str, str] | None = _key_of(TaskFile, "file_mounts", "Not with `task`.")
    ports: list[str] | None = _described("Ports to open, each such as `8080` or `9000-9010`. Not with `task`.")
    image_id: str | None = _described("`docker:IMAGE`, or a machine image. Not with `task`.")
    volumes: dict[str, MountedVolume] | None = _described("The volume for each path on the nodes. Not with `task`.")
    allow_loss: bool | None = _described(
        "Let an update delete, replace or restart the nodes, with their disks and jobs. By default that is refused."
    )


class ClusterOutputs(Properties):
    cluster_name: str = _output("The name that `skyiac status`, `queue`, `logs` and `ssh` take.")
    head_ip: str = _output("The head's address.")
    endpoints: dict[str, str] = _output("`host:port`, for each of the task's ports.")
    job_ids: list[int] = _output("The task's own jobs in the cluster's queue: one, several for a pipeline, or none.")
    hourly_cost: float | None = _output("The estimated cost in US dollars, if it is known.")
    connection: dict[str, Any] = _output("What `skyiac.connect` takes, to reach the cluster's queue.", secret=True)


class ServiceInputs(_TaskInputs):
    """A front and a fixed number of replicas. Paths start from the program's directory."""

    task: str | None = _described("A task file with `service`. The inputs that are also flags go over its keys.")
    spec: dict[str, Any] | None = _described("The keys of such a file, in place of `task`.")


class ServiceOutputs(Properties):
    endpoint: str = _output("The URL. It is known once the replicas are ready.")
    token: str | None = _output("The bearer token, unless the front asks for none.", secret=True)
    hourly_cost: float | None = _output("The estimated cost of the front and the replicas in US dollars, if known.")
    connections: dict[str, Any] = _output("What `skyiac.connect` takes for each replica, by its id.", secret=True)


class VolumeInputs(Properties):
    """Storage that outlives clusters, from a volume file or from the keys that one would have."""

    file: str | None = _described("A volume file, in place of its keys.")
    name: str | None = _key_of(VolumeSpec, "name", "By default the stack's name and the resource's, as in `dev-data`.")
    type: str | None = _key_of(VolumeSpec, "type", f"One of {', '.join(f'`{each}`' for each in CLOUDS_OF_TYPE)}.")
    infra: str | None = _key_of(VolumeSpec, "infra")
    size: str | None = _key_of(VolumeSpec, "size")
    use_existing: bool | None = _key_of(VolumeSpec, "use_existing")
    labels: dict[str, str] | None = _key_of(VolumeSpec, "labels")
    config: dict[str, Any] | None = _key_of(VolumeSpec, "config")
    allow_loss: bool | None = _described("Delete the data with the resource. By default it is retained.")


class VolumeOutputs(Properties):
    volume_name: str = _output("The name by which tasks mount it.")
    handle: dict[str, Any] = _output("What the target needs to mount it. For a plain directory, `path` is where it is.")
    monthly_cost: float | None = _output("The estimated cost in US dollars, if it is known.")


COMPONENTS: dict[str, tuple[type[Properties], type[Properties]]] = {
    CLUSTER: (ClusterInputs, ClusterOutputs),
    SERVICE: (ServiceInputs, ServiceOutputs),
    VOLUME: (VolumeInputs, VolumeOutputs),
}
"""The inputs and the outputs, by type token."""
