"""Discovery for Slurm, which reads `~/.slurm/config` and asks each login node for its partitions."""

import shlex
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from skyiac.compiler.model.config import Config
from skyiac.compiler.model.infra import Infra
from skyiac.errors import SkyiacError
from skyiac.loader.labelled import Labelled
from skyiac.loader.targets import Discovery, Supply
from skyiac.targets.slurm.config import SlurmConfig

if TYPE_CHECKING:
    from skyiac.targets.slurm.compile.facts import Partition, SiteFacts, SlurmFacts

_CONFIG_FILE = "~/.slurm/config"


class SlurmDiscovery(Discovery["SlurmFacts"]):
    def is_enabled(self, config: Config) -> bool:
        is_set_up = Path(_CONFIG_FILE).expanduser().is_file() or shutil.which("sbatch") is not None
        return is_set_up and config.section(SlurmConfig).allowed_clusters != ()

    def discover(self, config: Config, places: Sequence[Infra]) -> "SlurmFacts":
        from skyiac.targets.slurm.discover.survey import survey

        return survey(config.section(SlurmConfig), [place.region for place in places])

    def describe_places(self, facts: "SlurmFacts") -> Sequence[str]:
        sites = facts.sites
        errors = [site for site in sites.values() if isinstance(site, SkyiacError)]
        if len(errors) == len(sites):
            raise errors[0]
        return [
            *(
                f"slurm/{name} is not usable: {site.message}"
                for name, site in sites.items()
                if isinstance(site, SkyiacError)
            ),
            *(
                f"slurm/{name}/{partition.name}: {_describe(partition)}"
                for name, site in sites.items()
                if not isinstance(site, SkyiacError)
                for partition in site.partitions
            ),
        ]

    def accelerators(self, config: Config, place: Infra) -> Iterator[Supply]:
        from skyiac.targets.slurm.compile.gpus import accelerator_on

        for site in self._usable(config, place):
            for partition in (each for each in site.partitions if place.zone in (None, each.name)):
                infra = f"slurm/{site.site.name}/{partition.name}"
                for node in partition.nodes:
                    for kind, count in node.gpus.items():
                        name, aliases = accelerator_on(node, kind), (kind,) * bool(kind)
                        yield Supply(infra, name, count, node.free_gpus[kind], node.name, aliases=aliases)

    def labelled(self, config: Config, places: Sequence[Infra]) -> Iterator[Labelled]:
        from skyiac.targets.slurm.api.login import ask, login_node

        if not self.is_enabled(config):
            return
        for site in (facts.site for facts in self._usable(config, Infra("slurm"))):
            for kind, name, label, argv in ask(login_node(site.name, site.python), "site:labelled", root=site.root):
                yield Labelled(f"slurm/{site.name}", kind, name, label, f"on its login node, run: {shlex.join(argv)}")

    def _usable(self, config: Config, place: Infra) -> Iterator["SiteFacts"]:
        for site in self.discover(config, [place]).sites.values():
            if isinstance(site, SkyiacError):
                raise site
            yield site


def _describe(partition: "Partition") -> str:
    from skyiac.targets.slurm.compile.facts import as_time
    from skyiac.targets.slurm.compile.gpus import accelerator_on

    nodes = partition.nodes
    gpus: dict[str, tuple[int, int]] = {}
    for node in nodes:
        for kind, count in node.gpus.items():
            free, total = gpus.get(name := accelerator_on(node, kind), (0, 0))
            gpus[name] = free + node.free_gpus[kind], total + count
    gpus["CPUs"] = sum(node.free_cpus for node in nodes), sum(node.cpus for node in nodes)
    parts = [
        f"{len(nodes)} node{'s' * (len(nodes) != 1)}",
        *(f"{free} of {total} {name} free" for name, (free, total) in gpus.items()),
        partition.max_minutes and f"at most {as_time(partition.max_minutes)}",
        partition.max_nodes and f"at most {partition.max_nodes} nodes a job",
        partition.is_preemptible and "preemptible",
        partition.is_default and "the default",
        not partition.is_open and "closed",
    ]
    return ", ".join(str(part) for part in parts if part)


DISCOVERY = SlurmDiscovery()
