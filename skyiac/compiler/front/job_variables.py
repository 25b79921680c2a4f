"""Warns of variables that will not reach a job as their author expects."""

import re
from collections.abc import Container

from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.tree import Node

# What the agent sets over a job's own variables.
RESERVED = frozenset({
    "SKYIAC_ATTEMPT", "SKYPILOT_CLUSTER_INFO", "SKYPILOT_INTERNAL_JOB_ID", "SKYPILOT_JOB_RANK", "SKYPILOT_NODE_IPS",
    "SKYPILOT_NODE_RANK", "SKYPILOT_NUM_GPUS_PER_NODE", "SKYPILOT_NUM_JOBS", "SKYPILOT_NUM_NODES",
    "SKYPILOT_SETUP_NODE_IPS", "SKYPILOT_SETUP_NODE_RANK", "SKYPILOT_SETUP_NUM_GPUS_PER_NODE", "SKYPILOT_USER",
    "SKYIAC_TERMINAL",
})  # fmt: skip
RESERVED_WITH_GPUS = frozenset({"CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"})

_REFERENCE = re.compile(r"\$\{?([a-zA-Z_][a-zA-Z0-9_]*)")
_OF_THE_NODE = re.compile(r"HOME|USER|PWD|\w*PATH|SKY(?:PILOT|IAC)_\w+")


def check_reserved(name: str, node: Node, diagnostics: Diagnostics, *, has_gpus: bool) -> None:
    if name in RESERVED or name.startswith("_SKYIAC_"):
        message = f"skyiac sets `{name}` for each job, so this value is not used"
        hint = f"choose another name, or write `export {name}=...` in the script"
    elif has_gpus and name in RESERVED_WITH_GPUS and node.text != "PCI_BUS_ID":
        message = f"skyiac sets `{name}` to match the GPUs that it reserves for the job, so this value is not used"
        hint = "remove it: the job sees only its own GPUs, numbered from 0"
    else:
        return
    diagnostics.warning(node.name_span, "reserved-env", message, hint)


def check_unexpanded(name: str, node: Node, envs: Container[str], diagnostics: Diagnostics, *, is_path: bool) -> None:
    """Warn of a `$VAR` or `~` in an env's value, which no shell expands.

    `is_path` says that the env is filled into a mount's path, where `~` works.
    """
    text = node.text or ""
    is_in_task = node.span.origin is None  # Elsewhere, quotes have shown that the author means most `$` as typed.

    def is_meant_to_expand(other: str) -> bool:
        return (
            other == name or bool(_OF_THE_NODE.fullmatch(other)) or (is_in_task and (other in envs or other.isupper()))
        )

    hint = f'to have the shell expand it, write `export {name}="..."` in the script'
    if any(map(is_meant_to_expand, _REFERENCE.findall(text))):
        message = f"`{name}` reaches the job as typed: the variable in its value is not expanded"
    elif not is_path and re.search(r"(?:^|:)~(?:/|$)", text):
        message = f"`{name}` reaches the job as typed: the `~` in its value is not expanded"
        hint += ", with `$HOME`"
    elif name == "PATH" and text and not {"/bin", "/usr/bin"} & set(text.split(":")):
        message = "`PATH` replaces the node's own, so the job will not find programs such as `ls`"
        hint = 'to add to it, write `export PATH="DIRECTORY:$PATH"` in the script'
    else:
        return
    diagnostics.warning(node.name_span, "env-not-expanded", message, hint)
