"""Asks login nodes about their clusters."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from skyiac.client.pool import find_python
from skyiac.compiler.diagnostics import did_you_mean, listed
from skyiac.compiler.script_tools import TOOLS
from skyiac.errors import SkyiacError
from skyiac.targets.slurm.api import config_file, login
from skyiac.targets.slurm.compile.facts import SiteFacts, SlurmFacts
from skyiac.targets.slurm.config import SlurmConfig

_HERE = ""
"""The name of this machine's own cluster, until it has said its real one."""


def survey(settings: SlurmConfig, asked: Sequence[str | None]) -> SlurmFacts:
    """Return the facts of the clusters that are `asked` for. None stands for all."""
    remote = list(config_file.addresses())
    names = [name for name in remote if settings.allows(name) and (None in asked or name in asked)]
    sites: dict[str, SiteFacts | SkyiacError] = {}
    known = list(remote)
    if login.is_login_node() and not (remote and set(asked) <= {None, *remote}):
        here = _survey(settings, _HERE)
        if isinstance(here, SkyiacError):
            raise here
        known.append(name := here.site.slurm_name)
        if name not in remote and settings.allows(name):  # Its settings are under its name.
            sites[name] = _survey(settings, name) if name in settings.cluster_configs else here
    for name in names:  # One at a time, since each may ask a question.
        try:
            login.log_in(name)
        except SkyiacError as error:
            sites[name] = error
    with ThreadPoolExecutor() as threads:
        waiting = [name for name in names if name not in sites]
        sites.update(zip(waiting, threads.map(lambda name: _survey(settings, name), waiting), strict=True))
    sites |= {name: _unknown(name, known) for name in asked if name and name not in sites}
    if not sites:
        raise _unknown(None, known)
    return SlurmFacts(sites)


def _survey(settings: SlurmConfig, name: str) -> SiteFacts | SkyiacError:
    try:
        transport = login.connect({"site": name})
        node = login.login_node(name, find_python(transport, f"slurm/{name}"))
        found = login.ask(node, "site:survey", tools=TOOLS, workdir=settings.of_cluster(name).workdir)
    except SkyiacError as error:
        return error
    return SiteFacts.from_survey(name or found["name"], found, is_here=isinstance(transport, login.ThisMachine))


def _unknown(name: str | None, known: Sequence[str]) -> SkyiacError:
    if name in known or (name is None and known):
        return SkyiacError("cloud-not-allowed", f"`slurm.allowed_clusters` allows {f'no {name}' if name else 'none'}")
    hint = f"add `Host {name or 'NAME'}` there, with the `HostName` and `User` of its login node"
    if name and known:
        hint = did_you_mean(name, known) or f"{hint}; the clusters are {listed(known, 'and')}"
    return SkyiacError("unknown-slurm-cluster", f"{config_file.NAME} names no cluster{f' `{name}`' * bool(name)}", hint)
