"""A signed-in session with Nebius."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import grpc
from nebius.aio.cli_config import Config
from nebius.api.nebius.compute import v1 as compute
from nebius.api.nebius.iam import v1 as iam_v1
from nebius.api.nebius.iam import v2 as iam
from nebius.api.nebius.vpc import v1 as vpc
from nebius.base.error import SDKError
from nebius.sdk import SDK

from skyiac.errors import SkyiacError
from skyiac.targets.nebius.api.calls import Collection, access_token, listing
from skyiac.targets.nebius.api.credentials import SIGN_IN, Account, Credentials, credentials_for_stack
from skyiac.version import VERSION

# Without a handler, Python prints the SDK's tracebacks for failures that are dealt with.
logging.getLogger("nebius").addHandler(logging.NullHandler())


class Cloud:
    def __init__(self, sdk: SDK, credentials: Credentials) -> None:
        def collection(api: Any, kind: str, noun: str) -> Collection[Any]:
            return Collection(api, kind, noun, getattr(api, f"{kind}ServiceClient")(sdk))

        self._sdk = sdk
        self.credentials = credentials
        self.instances: Collection[compute.Instance] = collection(compute, "Instance", "VM")
        self.disks: Collection[compute.Disk] = collection(compute, "Disk", "disk")
        self.filesystems: Collection[compute.Filesystem] = collection(compute, "Filesystem", "filesystem")
        self.gpu_clusters: Collection[compute.GpuCluster] = collection(compute, "GpuCluster", "GPU cluster")
        self.subnets: Collection[vpc.Subnet] = collection(vpc, "Subnet", "subnet")
        self.groups: Collection[vpc.SecurityGroup] = collection(vpc, "SecurityGroup", "security group")
        self.rules: Collection[vpc.SecurityRule] = collection(vpc, "SecurityRule", "security rule")
        self.projects: Collection[iam.Project] = collection(iam, "Project", "project")
        self.identities: Collection[iam_v1.ServiceAccount] = collection(iam_v1, "ServiceAccount", "service account")

    def project_in(self, region: str, configured: str | None) -> str:
        """Returns the id of the project to use in `region`. If there are several, the user must choose."""
        setting = f"`nebius.region_configs.{region}.project_id`"
        if configured:
            if (actual := self.project(configured).spec.region) != region:
                message = f"the project {configured} is in {actual}, not in {region}"
                raise SkyiacError("wrong-project", message, f"correct {setting}")
            return configured
        default, tenant_id = self._default_project(), self.tenant_id()
        if default and (default.spec.region, default.metadata.parent_id) == (region, tenant_id):
            return default.metadata.id
        there = [project.metadata for project in self.projects.under(tenant_id) if project.spec.region == region]
        chosen = [project for project in there if project.name == f"default-project-{region}"] or there
        if not chosen:
            hint = f"make one in the Nebius console, or name another region; {setting} selects one"
            raise SkyiacError("no-quota", f"the tenant {tenant_id} has no project in {region}", hint)
        if len(chosen) > 1:
            names = ", ".join(f"{project.id} ({project.name})" for project in chosen)
            raise SkyiacError("wrong-project", f"there are several projects in {region}: {names}", f"set {setting}")
        return chosen[0].id

    def project(self, project_id: str) -> iam.Project:
        if project := self.projects.get(project_id):
            return project
        message = f"the credentials from {self.credentials.origin} do not reach the project {project_id}"
        raise SkyiacError("wrong-project", message, "sign in to the tenant that has it")

    def subnet_in(self, project_id: str, region: str, configured: str | None) -> vpc.Subnet:
        found = [self.subnets.get(configured)] if configured else self.subnets.under(project_id)
        subnets = [subnet for subnet in found if subnet]
        chosen = [subnet for subnet in subnets if subnet.metadata.name.startswith("default-subnet")] or subnets
        if len(chosen) == 1:
            return chosen[0]
        problem = f"there is no subnet {configured}" if configured else f"{project_id} has {len(chosen)} subnets"
        raise SkyiacError("wrong-subnet", problem, f"name one in `nebius.region_configs.{region}.subnet_id`")

    def tenant_id(self) -> str:
        if self.credentials.tenant_id:
            return self.credentials.tenant_id
        if default := self._default_project():
            return default.metadata.parent_id
        tenants = listing(iam.TenantServiceClient(self._sdk).list, iam.ListTenantsRequest(), "list the tenants")
        if len(tenant_ids := [str(tenant.metadata.id) for tenant in tenants]) == 1:
            return tenant_ids[0]
        message = f"the credentials from {self.credentials.origin} reach {', '.join(tenant_ids) or 'no tenant'}"
        raise SkyiacError("wrong-project", message, "name the tenant to use in `nebius.tenant_id`")

    def token(self) -> str:
        """Returns an access token, for the services that the SDK does not cover."""
        return self.credentials.token or access_token(self._sdk)

    def _default_project(self) -> iam.Project | None:
        return self.projects.get(self.credentials.project_id) if self.credentials.project_id else None


@contextmanager
def connect(account: Account) -> Iterator[Cloud]:
    credentials = credentials_for_stack(account)
    sdk = _sign_in(credentials)
    try:
        yield Cloud(sdk, credentials)
    finally:
        sdk.sync_close()


def _sign_in(credentials: Credentials) -> SDK:
    follows_profile = not (credentials.token or credentials.key_file)
    try:
        return SDK(
            credentials=credentials.token,
            credentials_file_name=credentials.key_file,
            config_reader=Config(profile=credentials.profile, no_parent_id=True) if follows_profile else None,
            domain=credentials.domain,
            tls_credentials=_trusted_authorities(),
            user_agent_prefix=f"skyiac/{VERSION}",
        )
    except (SDKError, OSError, ValueError, LookupError, TypeError) as error:
        why = error if isinstance(error, SDKError | OSError) else "the key in it is damaged"
        raise SkyiacError("no-credentials", f"cannot use {credentials.origin} for Nebius: {why}", SIGN_IN) from None


def trusted_bundle() -> str | None:
    return ssl.get_default_verify_paths().cafile


def _trusted_authorities() -> grpc.ChannelCredentials:
    """Returns Python's CAs, or else gRPC's. The SDK ignores SSL_CERT_FILE, and fails on a Mac without Homebrew."""
    bundle = trusted_bundle()
    return grpc.ssl_channel_credentials(Path(bundle).read_bytes() if bundle else None)
