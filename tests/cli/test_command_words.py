import shlex

import pytest

from skyiac.cli.command_words import with_separator
from skyiac.errors import SkyiacError

FLAGS = {"-d": False, "--gpus": True, "-n": True}


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("c python train.py --lr 3", "c -- python train.py --lr 3"),
        ("--gpus 1 c -d python -m train --debug", "--gpus 1 c -d -- python -m train --debug"),
        ("c --debug --gpus=1 nvidia-smi", "c --gpus=1 -- nvidia-smi"),
        ("c python train.py --gpus 1 -d", "c --gpus 1 -d -- python train.py"),
        ("c 'python train.py --config a.yaml' -d", "c -d -- 'python train.py --config a.yaml'"),
        ("c git log -- -d", "c -- git log -- -d"),
        ("c -- ls -d --debug", "c -- ls -d --debug"),
        ("c task.yaml -d --debug", "c task.yaml -d"),
        ("c --typo ls", "c --typo ls"),
    ],
)
def test_where_the_command_starts(typed, meant):
    assert with_separator(shlex.split(typed), FLAGS) == shlex.split(meant)


@pytest.mark.parametrize("typed", ["c head -n 3 file", "c python train.py --lr 3 --gpus 2", "c ls -d -l"])
def test_a_flag_that_could_be_the_commands_is_not_guessed(typed):
    with pytest.raises(SkyiacError, match="could be meant for skyiac or for the command"):
        with_separator(shlex.split(typed), FLAGS)
