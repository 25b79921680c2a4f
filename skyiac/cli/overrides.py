"""The flags that override a task file, for every command that reads one."""

import os
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from skyiac.cli.flag_groups import with_flags
from skyiac.cli.output import note
from skyiac.compiler.overrides import Overrides
from skyiac.errors import SkyiacError
from skyiac.targets import TARGET_NAMES

ResultT = TypeVar("ResultT")

ConfigOption = Annotated[
    list[str] | None,
    typer.Option("--config", metavar="KEY=VALUE", help="A setting over every layer, or a config file."),
]


def _option(*names: str, metavar: str, help: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help, show_default=False)


def _from_flags(
    name: Annotated[str | None, _option("--name", "-n", metavar="NAME", help="The task's name.")] = None,
    infra: Annotated[
        str | None,
        _option("--infra", metavar="INFRA", help=f"Where to run, as TARGET[/REGION]: {', '.join(TARGET_NAMES)}."),
    ] = None,
    gpus: Annotated[str | None, _option("--gpus", metavar="NAME:COUNT", help="Accelerators a node, or none.")] = None,
    cpus: Annotated[str | None, _option("--cpus", metavar="N[+]", help="CPUs a node.")] = None,
    memory: Annotated[str | None, _option("--memory", metavar="GB[+]", help="Memory a node.")] = None,
    num_nodes: Annotated[int | None, _option("--num-nodes", metavar="N", help="The number of nodes.")] = None,
    use_spot: Annotated[bool | None, typer.Option("--use-spot/--no-use-spot", help="Use spot capacity.")] = None,
    workdir: Annotated[str | None, _option("--workdir", metavar="DIR", help="The directory to sync.")] = None,
    priority: Annotated[int | None, _option("--priority", metavar="N", help="0 to 1000; lower runs first.")] = None,
    env: Annotated[list[str] | None, _option("--env", metavar="K[=V]", help="A variable; K alone takes yours.")] = None,
    env_file: Annotated[list[str] | None, _option("--env-file", metavar="FILE", help="A dotenv file of them.")] = None,
    secret: Annotated[list[str] | None, _option("--secret", metavar="K[=V]", help="As --env, kept secret.")] = None,
    secret_file: Annotated[
        list[str] | None, _option("--secret-file", metavar="FILE", help="A dotenv file of them.")
    ] = None,
    config: ConfigOption = None,
    no_service: Annotated[
        bool, typer.Option("--no-service", help="Leave `service` out: one cluster, with the task as its job.")
    ] = False,
    environment: str | None = None,  # From `in_environment`.
) -> Overrides:
    if priority is not None:
        note("--priority is 0 to 1000, and lower runs first; today's SkyPilot counts the other way")
    return Overrides(
        name=name,
        infra=infra,
        gpus=gpus,
        cpus=cpus,
        memory=memory,
        num_nodes=num_nodes,
        use_spot=use_spot,
        workdir=workdir,
        priority=priority,
        no_service=no_service,
        envs=variables_of("--env", env or []),
        secrets=variables_of("--secret", secret or []),
        env_files=tuple(env_file or ()),
        secret_files=tuple(secret_file or ()),
        config=tuple(config or ()),
        environment=environment,
    )


def variables_of(flag: str, assignments: list[str]) -> dict[str, str]:
    variables = {}
    for assignment in assignments:
        name, has_value, value = assignment.partition("=")
        if not (name.isascii() and name.isidentifier()):  # Not repeated: it may be a secret's value, without its name.
            raise SkyiacError("usage", f"{flag} takes NAME or NAME=VALUE", "a name is letters, digits and `_`")
        if not has_value and name not in os.environ:
            message = f"`{flag} {name}` takes its value from your environment, which has no {name}"
            raise SkyiacError("unset-env", message, f"export it, or pass `{flag} {name}=VALUE`")
        variables[name] = value if has_value else os.environ[name]
    return variables


def with_overrides(command: Callable[..., ResultT]) -> Callable[..., ResultT]:
    """Adds every override flag to a typer command, and passes their values as its parameter `overrides`."""
    return with_flags(command, "overrides", _from_flags)
