"""The config: settings that hold for many tasks."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import Field

from skyiac.compiler.model.base import REQUIRED, Model, key, only_skypilot
from skyiac.compiler.model.cloud_config import (
    CloudConfig,
    GcpConfig,
    KubernetesConfig,
    LocalConfig,
    NebiusConfig,
    RunpodConfig,
    SshConfig,
)
from skyiac.compiler.model.infra import OTHER_CLOUDS, Cloud
from skyiac.compiler.model.values import Name, Texts, choice
from skyiac.compiler.source import Span

HookEvent = Literal["stop", "preemption", "down"]

_SKYPILOT_SECTIONS = (
    "api_server", "daemons", "dashboard", "data", "db", "jobs", "logs", "metrics", "nvidia_gpus", "plugins",
    "provision", "rbac", "serve", "workspace", "workspace_config",
)  # fmt: skip


class StateConfig(Model):
    """Where the stacks are kept."""

    backend: str | None = key("A Pulumi backend URL, such as `s3://bucket/prefix`. By default under `SKYIAC_HOME`.")
    secrets_provider: str | None = key("A KMS URL that encrypts secrets in the state, instead of a passphrase.")


class PolicyConfig(Model):
    """Rules that every plan must meet. A stronger layer can only tighten them."""

    max_hourly_cost: float | None = key("The most that a cluster may cost, in US dollars an hour.", ge=0)
    schema_files: Texts = key(
        "JSON Schema files that the plan must satisfy, from this file's folder.", (), alias="schema"
    )


class BucketConfig(Model):
    """How nodes reach buckets."""

    send_credentials: bool = key("Copy your own credentials for a bucket to the nodes that use it.", False)


class DockerConfig(Model):
    """Containers on machines."""

    run_options: Texts = key("More options for `docker run`.", ())


class Hook(Model):
    """A script for an event in the cluster's life."""

    run: str = key("The script.", REQUIRED)
    events: tuple[Annotated[HookEvent, choice(HookEvent)], ...] = key("When it runs.", ("stop", "preemption", "down"))
    timeout: int = key("Seconds that it may take.", 3600, ge=1)


class Settings(Model):
    """The settings that a workspace can select."""

    project: Name | None = key("Owns the stacks that are made from this directory.")
    allowed_clouds: tuple[Cloud, ...] | None = key(
        "The only clouds to use. A stronger layer can only shorten the list."
    )
    local: LocalConfig = key("What a local node offers, instead of what is detected.", LocalConfig.model_construct())
    kubernetes: KubernetesConfig = key("Kubernetes.", KubernetesConfig.model_construct())
    ssh: SshConfig = key("SSH node pools.", SshConfig.model_construct())
    gcp: GcpConfig = key("Google Cloud.", GcpConfig.model_construct())
    nebius: NebiusConfig = key("Nebius.", NebiusConfig.model_construct())
    runpod: RunpodConfig = key("RunPod.", RunpodConfig.model_construct())


class Workspace(Settings):
    """Settings that `active_workspace` selects."""

    unused = only_skypilot("private", "allowed_users", "read_access", *OTHER_CLOUDS)


class ConfigFile(Settings):
    """Settings that hold for many tasks."""

    unused = only_skypilot(*_SKYPILOT_SECTIONS, *OTHER_CLOUDS) | {"hooks": "skyiac runs no hooks"}

    state: StateConfig = key("Where the stacks are kept.", StateConfig.model_construct())
    policy: PolicyConfig = key("Rules that every plan must meet.", PolicyConfig.model_construct())
    admin_policy: str | None = key("A Python class, as `module.Class`, that may change or reject each request.")
    include: Texts = key("The files of a directory that are tasks or volumes, as in `.gitignore`.", ("*.yaml", "*.yml"))
    exclude: Texts = key("The files that are not.", ())
    buckets: BucketConfig = key("How nodes reach buckets.", BucketConfig.model_construct())
    docker: DockerConfig = key("Containers on machines.", DockerConfig.model_construct())
    workspaces: dict[str, Workspace] = key("Named sets of settings.", {})
    active_workspace: str | None = key("The workspace in force. By default the one named `default`, if any.")
    hooks: Annotated[tuple[Hook, ...], Field(max_length=32)] = key("SkyPilot's hooks; skyiac does not run them.", ())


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

    def forbids(self, cloud: str) -> Span | None:
        """The setting that rules `cloud` out, if one does."""
        if self.allowed_clouds is not None and cloud not in self.allowed_clouds:
            return self.span("allowed_clouds")
        section = getattr(self, cloud, None)
        return section.span("disabled") if isinstance(section, CloudConfig) and section.disabled else None
