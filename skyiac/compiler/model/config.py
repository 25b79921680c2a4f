"""The config: settings that hold for many tasks."""

from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import Field

from skyiac.compiler.model.base import REQUIRED, Model, key, only_skypilot, with_fields
from skyiac.compiler.model.infra import OTHER_CLOUDS, Cloud
from skyiac.compiler.model.notify import NotifyMap
from skyiac.compiler.model.records import RecordsConfig
from skyiac.compiler.model.scopes import project_key, task_key
from skyiac.compiler.model.target_config import CloudConfig, TargetConfig
from skyiac.compiler.model.values import FreeMap, Name, Texts, choice
from skyiac.compiler.source import Span
from skyiac.targets import all_specs

HookEvent = Literal["stop", "preemption", "down"]
SectionT = TypeVar("SectionT", bound=TargetConfig)

SECTIONS = {spec.name: spec.config.load() for spec in all_specs()}
"""The model of each target's section, by the target's name."""

_SKYPILOT_SECTIONS = (
    "api_server", "daemons", "dashboard", "data", "db", "jobs", "logs", "metrics", "nvidia_gpus", "plugins",
    "provision", "rbac", "serve", "workspace", "workspace_config",
)  # fmt: skip


class StateConfig(Model):
    """Where the stacks are kept."""

    backend: str | None = project_key(
        "A Pulumi backend URL, such as `s3://bucket/prefix`. By default under `SKYIAC_HOME`."
    )
    secrets_provider: str | None = project_key("A KMS URL that encrypts secrets in the state, instead of a passphrase.")
    store: str | None = project_key(
        "A directory or bucket URL for the records of jobs. By default it is beside the backend."
    )


class LimitsConfig(Model):
    """Limits on what stacks use together."""

    hourly_cost: float | None = task_key("The most that clusters and volumes may cost, in US dollars an hour.", ge=0)
    monthly_cost: float | None = task_key(
        "The spend in a calendar month, in US dollars, at which new launches are refused.", ge=0
    )
    accelerators: float | None = task_key("The most accelerators that running clusters may have.", ge=0)
    clusters: int | None = task_key("The most clusters that may run at once.", ge=0)


class PolicyConfig(Model):
    """Rules that every plan must meet. A stronger layer can only tighten them."""

    max_hourly_cost: float | None = task_key("The most that a cluster may cost, in US dollars an hour.", ge=0)
    total: LimitsConfig = task_key("Limits over the whole backend.", LimitsConfig.model_construct())
    per_user: LimitsConfig = task_key("Limits for each user of the backend.", LimitsConfig.model_construct())
    require_saved_plan: bool = task_key("Only saved plans may change stacks. A change by hand needs `--reason`.", False)
    schema_files: Texts = task_key(
        "JSON Schema files that the plan must satisfy, from this file's folder.", (), alias="schema"
    )


class BucketConfig(Model):
    """How nodes reach buckets."""

    send_credentials: bool = key("Copy your own credentials for a bucket to the nodes that use it.", False)


class DockerConfig(Model):
    """Containers on machines."""

    run_options: Texts = task_key("More options for `docker run`.", ())


class JobConfig(Model):
    """Defaults for every job, those of `exec` too."""

    notify: NotifyMap | None = project_key("A webhook to tell of each job. A task's own keys go over these.")


class Hook(Model):
    """A script for an event in the cluster's life."""

    run: str = project_key("The script.", REQUIRED)
    events: tuple[Annotated[HookEvent, choice(HookEvent)], ...] = project_key(
        "When it runs.", ("stop", "preemption", "down")
    )
    timeout: int = project_key("Seconds that it may take.", 3600, ge=1)


@with_fields(
    {name: (model, project_key(model.__doc__ or "", model.model_construct())) for name, model in SECTIONS.items()}
)
class Settings(Model):
    """The settings that a workspace can select."""

    project: Name | None = project_key("Owns the stacks that are made from this directory.")
    allowed_clouds: tuple[Cloud, ...] | None = task_key(
        "The only clouds to use. A stronger layer can only shorten the list."
    )


class Workspace(Settings):
    """Settings that `active_workspace` selects."""

    unused = only_skypilot("private", "allowed_users", "read_access", *OTHER_CLOUDS)


class ConfigFile(Settings):
    """Settings that hold for many tasks."""

    unused = only_skypilot(*_SKYPILOT_SECTIONS, *OTHER_CLOUDS)
    misplaced: ClassVar = {"notify": "under `job`"}

    state: StateConfig = project_key("Where the stacks are kept.", StateConfig.model_construct())
    records: RecordsConfig = project_key("How much is kept of ended jobs.", RecordsConfig.model_construct())
    policy: PolicyConfig = task_key("Rules that every plan must meet.", PolicyConfig.model_construct())
    admin_policy: str | None = key("A Python class, as `module.Class`, that may change or reject each request.")
    include: Texts = project_key(
        "The files of a directory that are tasks or volumes, as in `.gitignore`.", ("*.yaml", "*.yml")
    )
    exclude: Texts = project_key("The files that are not.", ())
    buckets: BucketConfig = project_key("How nodes reach buckets.", BucketConfig.model_construct())
    docker: DockerConfig = task_key("Containers on machines.", DockerConfig.model_construct())
    job: JobConfig = project_key("Defaults for every job, those of `exec` too.", JobConfig.model_construct())
    workspaces: dict[str, Workspace] = project_key("Named sets of settings.", {})
    environments: dict[str, FreeMap] = project_key(
        "For each environment: any keys of the config but `state` and `project`, and `tasks` and `volumes`, which map "
        "names or globs to keys that go over those of the files.",
        {},
    )
    active_workspace: str | None = task_key("The workspace in force. By default the one named `default`, if any.")
    hooks: Annotated[tuple[Hook, ...], Field(max_length=32)] = task_key(
        "Scripts that run before the cluster is stopped or deleted, or when a node is preempted.", ()
    )


@dataclass(frozen=True)
class PlanSchema:
    """A JSON Schema from `policy.schema`, and the line that named it."""

    name: str
    schema: Any
    span: Span


class Config(ConfigFile):
    """All layers merged, with the active workspace applied. `span(*path).origin` names the layer that set a value."""

    plan_schemas: tuple[Any, ...] = Field((), exclude=True, repr=False)
    """The `PlanSchema` of each layer."""

    def section(self, model: type[SectionT]) -> SectionT:
        """Return a target's section by its model, so that the target's code is type-checked."""
        return next(value for _, value in self if type(value) is model)

    def section_named(self, cloud: str) -> TargetConfig | None:
        """Return a target's section, or None for a cloud that is no target."""
        return self.section(SECTIONS[cloud]) if cloud in SECTIONS else None

    def forbids(self, cloud: str) -> Span | None:
        """Return the setting that rules `cloud` out, if one does."""
        if self.allowed_clouds is not None and cloud not in self.allowed_clouds:
            return self.span("allowed_clouds")
        section = self.section_named(cloud)
        return section.span("disabled") if isinstance(section, CloudConfig) and section.disabled else None
