"""Discovery for Nebius. Every compilation calls `is_enabled`, so the rest loads only on use."""

from collections.abc import Iterator, Sequence
from datetime import date
from itertools import product
from typing import TYPE_CHECKING, Any

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.errors import SkyiacError
from skyiac.loader.labelled import Labelled
from skyiac.loader.targets import Discovery, Supply
from skyiac.targets.nebius import SPEC
from skyiac.targets.nebius.api.credentials import Account, find_credentials
from skyiac.targets.nebius.config import NebiusConfig

if TYPE_CHECKING:
    from skyiac.targets.nebius.api.cloud import Cloud
    from skyiac.targets.nebius.compile.layout import NebiusFacts


class NebiusDiscovery(Discovery["NebiusFacts"]):
    def is_enabled(self, config: Config) -> bool:
        """Expired credentials count too, so that `up` reports them and does not choose another target."""
        try:
            find_credentials(_account(config))
        except SkyiacError as error:
            return error.code == "credentials-expired"
        return True

    def require_account(self, config: Config) -> str:
        return f"the credentials of {find_credentials(_account(config)).origin}"

    def discover(self, config: Config, places: Sequence[Infra]) -> "NebiusFacts":
        from skyiac.targets.nebius.compile.layout import NebiusFacts

        return NebiusFacts(date.today())

    def accelerators(self, config: Config, place: Infra) -> Iterator[Supply]:
        from skyiac.targets.nebius.compile.rates import all_machines

        for machine in all_machines():
            if machine.gpus and place.region in (None, machine.region):
                name, *aliases = machine.gpu_names
                yield Supply(
                    f"nebius/{machine.region}",
                    name,
                    machine.gpus,
                    instance_type=machine.name,
                    hourly_cost=machine.hourly,
                    aliases=tuple(aliases),
                )

    def labelled(self, config: Config, places: Sequence[Infra]) -> Iterator[Labelled]:
        SPEC.require_sdk()
        from skyiac.targets.nebius.api.cloud import connect
        from skyiac.targets.nebius.compile.layout import OWNER_LABEL

        with connect(_account(config)) as cloud:
            kinds: dict[str, Any] = {
                "compute instance": cloud.instances,
                "compute disk": cloud.disks,
                "compute filesystem": cloud.filesystems,
                "compute gpu-cluster": cloud.gpu_clusters,
                "vpc security-group": cloud.groups,
            }
            for project, (command, collection) in product(_projects(cloud, config), kinds.items()):
                for item in collection.under(project.metadata.id):
                    goes_with_its_vm = getattr(item.status, "managed_by", None)
                    if (label := item.metadata.labels.get(OWNER_LABEL)) and not goes_with_its_vm:
                        removal = f"nebius {command} delete --id {item.metadata.id}"
                        yield Labelled(
                            f"nebius/{project.spec.region}", collection.noun, item.metadata.name, label, removal
                        )


def _projects(cloud: "Cloud", config: Config) -> list[Any]:
    """Return all the tenant's projects, since a failover may have gone to any region.

    An account that may not list them gets those it names.
    """
    try:
        return cloud.projects.under(cloud.tenant_id())
    except SkyiacError as error:
        named = {each.project_id for each in config.section(NebiusConfig).region_configs.values()} | {
            cloud.credentials.project_id
        }
        if error.code not in ("no-permission", "wrong-project") or not any(named):
            raise
        return [cloud.project(project_id) for project_id in sorted(filter(None, named))]


def _account(config: Config) -> Account:
    return Account(
        config.section(NebiusConfig).tenant_id,
        config.section(NebiusConfig).domain,
        config.section(NebiusConfig).credentials_file_path,
    )


DISCOVERY = NebiusDiscovery()
