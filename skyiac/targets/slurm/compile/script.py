"""Writes an allocation's batch script."""

import re
import shlex
from collections.abc import Mapping

from skyiac.targets.slurm.compile.layout import Image, Shape

_OTHER_MEMORY = ("mem-per-cpu", "mem-per-gpu")


def batch_script(
    python: str, partition: str, num_nodes: int, shape: Shape, options: Mapping[str, str | None], *, recovers: bool,
    container: Image | None,
) -> str:  # fmt: skip
    """Return the script. It is submitted with its job's name and its directory, which depend on the stack."""
    directives = {**options, "partition": partition, "nodes": str(num_nodes), "ntasks-per-node": "1"}
    directives["cpus-per-task"] = str(shape.cpus)
    if shape.asks_memory and not any(name in options for name in _OTHER_MEMORY):
        directives["mem"] = f"{shape.memory_mb}M"
    if shape.gpus:
        directives["gres"] = ":".join(filter(None, ["gpu", shape.gres_type, str(shape.gpus)]))
    if shape.feature:
        asked = options.get("constraint")
        directives["constraint"] = f"({asked})&{shape.feature}" if asked else shape.feature
    directives |= {"requeue" if recovers else "no-requeue": None, "wait-all-nodes": "1"}
    directives |= {"export": "NONE", "output": "slurm.log", "open-mode": "append"}
    task = shlex.join([python, "-I", "-S", "agent.pyz", "slurm-node", "."])
    step = f"srun --export=ALL --overlap --whole --kill-on-bad-exit=1 --unbuffered {task}"
    lines = [
        "#!/bin/sh",
        *(f"#SBATCH --{name}" + ("" if value is None else f"={_quoted(value)}") for name, value in directives.items()),
        "",
        *([_fetch_with_pyxis(container)] if container and _needs_pyxis(container) else []),
        "# SIGTERM must not reach srun, which would kill the jobs with no grace period. So it is not our descendant.",
        "trap '' TERM",
        f"status=$(setsid sh -c {shlex.quote(f'{step} >&2; echo $?')} &)",
        'exit "${status:-1}"',
    ]
    return "\n".join(lines) + "\n"


def _quoted(value: str) -> str:
    """Return a value as `sbatch` reads it back, which is not as a shell would."""
    return value if re.fullmatch(r"[\w@%+=:,./-]+", value, re.ASCII) else '"' + re.sub(r'(["\\])', r"\\\1", value) + '"'


def _needs_pyxis(container: Image) -> bool:
    return container.runtime == "pyxis" and container.file != container.image


def _fetch_with_pyxis(container: Image) -> str:
    host, slash, path = container.image.partition("/")
    is_registry = slash and ("." in host or ":" in host or host == "localhost")
    image = path if host == "docker.io" else f"{host}#{path}" if is_registry else container.image
    fetch = f"srun --export=ALL --nodes=1 --ntasks=1 {shlex.quote(f'--container-image={image}')}"
    file = container.file
    return (
        f'[ -e {file} ] || {{ {fetch} --container-save="$PWD/partial.sqsh" true && mv partial.sqsh {file}; }} || exit'
    )
