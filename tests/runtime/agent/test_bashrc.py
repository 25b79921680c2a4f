"""Scripts get from `.bashrc` what they would in SkyPilot's interactive shell."""

from pathlib import Path

import pytest

GUARDS = [
    "case $- in\n    *i*) ;;\n      *) return;;\nesac",
    'case "$-" in *i*) ;; *) return ;; esac',
    '[ -z "$PS1" ] && return',
    "[[ $- != *i* ]] && return",
    '[ "${-#*i}" = "$-" ] && return',
]
CONDA = 'export CONDA_EXE=conda\n__conda_activate() { export ACTIVE=$2; }\nconda() { __conda_activate "$@"; }\n'


@pytest.fixture
def home(cluster):
    home = Path(cluster.nodes[0].home)
    yield home
    (home / ".bashrc").unlink(missing_ok=True)


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return {"PATH": f"{path.parent}:/usr/bin:/bin"}


@pytest.mark.parametrize("guard", GUARDS)
def test_bashrc_is_read_past_its_guard_at_the_start_and_on_request(cluster, home, guard):
    (home / ".bashrc").write_text(f"{guard}\nexport SEEN=start\n")
    (home / ".profile").write_text('. "$HOME/.bashrc"')
    script = """set -eu; echo $SEEN
        echo 'SEEN=source' >>~/.bashrc; source ~/.bashrc; echo $SEEN
        echo 'SEEN=profile' >>~/.bashrc; . ~/.profile; echo $SEEN
        echo 'SEEN=function' >>~/.bashrc; again() { cd; . ./.bashrc; }; again; echo $SEEN"""
    assert cluster.output(script) == "start\nsource\nprofile\nfunction\n"


def test_set_u_is_off_only_while_it_is_read(cluster, home):
    (home / ".bashrc").write_text(f'{GUARDS[0]}\nif [ -n "$force_color_prompt" ]; then :; fi\n')
    script = "source ~/.bashrc; [[ $- == *u* ]] || echo off; set -eu; source ~/.bashrc; [[ $- == *u* ]] && echo on"
    assert cluster.output(script) == "off\non\n"


def test_a_bashrc_that_the_script_makes_is_read_too(cluster, home):
    script = 'echo "$GUARD" >~/.bashrc; echo "export NEW=yes" >>~/.bashrc; source ~/.bashrc; printenv NEW'
    assert cluster.output(script, envs={"GUARD": GUARDS[0]}) == "yes\n"


def test_any_other_file_is_sourced_as_usual(cluster, home):
    (home / "sky_workdir/a b").write_text('declare -A made=([by]=file); echo "${BASH_SOURCE[0]}:$#:$*"; return 3')
    script = """source './a b'; echo $? ${made[by]}
        set -- x 'y z'; . './a b' 1; . './a b'; echo "$#:$*"
        set -e; source <(echo 'false; echo piped') || echo failed
        source missing 2>/dev/null || echo $?"""
    assert cluster.output(script) == "./a b:0:\n3 file\n./a b:1:1\n./a b:2:x y z\n2:x y z\npiped\n1\n"


def test_aliases_work_but_none_makes_cp_ask(cluster, home):
    (home / ".bashrc").write_text(f"{GUARDS[0]}\nalias greet='echo hello' cp='cp -i'\n")
    assert cluster.output("greet; echo new >a; echo old >b; cp a b; cat b") == "hello\nnew\n"


def test_errors_keep_their_line_numbers_and_still_end_the_script(cluster, home):
    (home / ".bashrc").write_text(GUARDS[0])
    job = cluster.run("true\n: ${MISSING:?}\necho went on")
    assert job.status == "FAILED"
    assert cluster.log(job.id).endswith("line 2: MISSING: parameter null or not set\n")


@pytest.mark.parametrize("found", ["in bashrc", "on PATH"])
def test_a_child_script_can_activate_a_conda_environment(cluster, home, tmp_path, found):
    envs = executable(tmp_path / "bin/conda", "exit 1")
    hook = home / ".bashrc" if found == "in bashrc" else tmp_path / "etc/profile.d/conda.sh"
    hook.parent.mkdir(parents=True, exist_ok=True)
    hook.write_text(CONDA)
    assert cluster.output(["bash", "-c", "conda activate mine; echo $ACTIVE"], envs=envs) == "mine\n"


@pytest.mark.parametrize(("of_node", "of_machine", "seen"), [(0, 0, "unset"), (2, 2, "unset"), (1, 2, "0"), (0, 2, "")])
@pytest.mark.full
def test_setup_has_no_cuda_visible_devices_unless_that_hides_the_gpus_of_others(
    start, tmp_path, of_node, of_machine, seen
):
    listing = "".join(f"echo '{index}, GPU-{index}, 81559, NVIDIA H100'\n" for index in range(of_machine))
    envs = executable(tmp_path / "bin/nvidia-smi", listing)
    show = 'echo "${CUDA_VISIBLE_DEVICES-unset}"'
    assert start(gpus=of_node).output(show, setup=show, envs=envs) == f"{seen}\n\n"
