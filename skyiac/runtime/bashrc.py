"""The bash code that runs before a job's script, to give it an interactive shell's environment as SkyPilot does.

The shell itself is not interactive. If it were, it would ignore SIGTERM, pass a failed `${NAME:?}`, and leave the line
numbers out of its errors.
"""

from __future__ import annotations

import re
import shlex
from typing import Sequence

# Stands in for `source`. Its arguments are the caller's `$#` and `"$@"`, and then those of `source`. A stock .bashrc
# returns at once unless `$-` holds an `i`, so it is read with one put in. The rest of it reads unset variables, which
# would end a script under `set -u`.
_SOURCE = r"""
_skyiac_at=$(($1 + 2)); _skyiac_file=${!_skyiac_at-}; export -n _skyiac_at _skyiac_file
if [[ $_skyiac_file -ef ~/.bashrc && $(<~/.bashrc) == *'$-'* ]]; then
  set -- "${@:2:$1}"; _skyiac_flags=$-; set +u
  \. <(text=$(<~/.bashrc); for flags in '$- ' '$-"'; do text=${text//"$flags"/i$flags}; done; printf '%s\n' "$text")
  _skyiac_at=$?; [[ $_skyiac_flags != *u* ]] || set -u; return "$_skyiac_at"
elif (($# != _skyiac_at)); then \. "${@:_skyiac_at}"
else set -- "${@:2:$1}"; \. "$_skyiac_file"; fi
"""
# An alias, because in a function a sourced file's `declare` would make local variables.
_SOURCE_ALIAS = rf'\. /dev/fd/198 198<<<{shlex.quote(_SOURCE.strip())} $# "$@"'
_ALIAS_SOURCE = f"alias {{source,.}}={shlex.quote(_SOURCE_ALIAS)}"
_MAY_SOURCE = re.compile(r"source|eval|\.\s")
# Red Hat's aliases ask before they overwrite or remove a file, and with no stdin would do neither.
_READ_BASHRC = "eval 'source ~/.bashrc'; unalias cp mv rm 2>/dev/null || :"

# `conda activate` needs shell functions, and a child script has only those that are exported.
_EXPORT_CONDA = r"""
if ! declare -F conda && _skyiac_file=$(type -P conda); then
  _skyiac_file=$(command -p readlink -f "$_skyiac_file")
  \. "${_skyiac_file%/*/*}/etc/profile.d/conda.sh" || :
fi
export -f conda mamba micromamba __add_sys_prefix_to_path $(compgen -A function __conda; compgen -A function __mamba)
"""
_IF_CONDA = f"""if declare -F mamba || declare -F micromamba || command -v conda
then eval {shlex.quote(_EXPORT_CONDA)} || :; fi &>/dev/null"""

# SkyPilot's setup has no CUDA_VISIBLE_DEVICES. On a shared machine, it must go on hiding the GPUs of others.
_UNSET_DEVICES = r"""
_skyiac_gpus=$(PATH=$PATH:/usr/bin:/usr/local/nvidia/bin
  nvidia-smi --query-gpu=index,uuid,memory.total,name --format=csv,noheader,nounits 2>/dev/null |
  grep -c ",.*,.*," || :)
((_skyiac_gpus > SKYPILOT_SETUP_NUM_GPUS_PER_NODE)) || unset CUDA_VISIBLE_DEVICES
"""


def prelude(script: str, own_names: Sequence[str], workdir: str, *, has_bashrc: bool, unset_devices: bool) -> str:
    """The code to run before `script`. The job's own variables, `own_names`, override what .bashrc sets."""
    lines = ["PS1='$ '; shopt -s expand_aliases"]
    if has_bashrc or _MAY_SOURCE.search(script):  # The alias would cost the shortest jobs 5% of their time.
        lines.append(_ALIAS_SOURCE)
    if has_bashrc:
        save = " ".join(f'"${name}"' for name in own_names)
        restore = " ".join(f'{name}="${{_skyiac_own[{index}]}}"' for index, name in enumerate(own_names))
        lines += [f"_skyiac_own=({save})", _READ_BASHRC, _IF_CONDA, f"export {restore}"]
        lines.append(f"unset _skyiac_own; builtin cd {shlex.quote(workdir)}")
    else:
        lines.append(_IF_CONDA)
    if unset_devices:
        lines.append(_UNSET_DEVICES)
    return "\n".join(lines)


def interactive_shell(own_names: Sequence[str]) -> str:
    """A script that becomes an interactive bash. That reads .bashrc again, and the job's variables still win."""
    read_bashrc = "[[ ! -r ~/.bashrc ]] || source ~/.bashrc"
    return f"exec bash --rcfile <(echo '{read_bashrc}'; declare -p {' '.join(own_names)}; printf 'cd %q' \"$PWD\")"
