from pathlib import Path

import pytest

from skyiac.compiler.overrides import Overrides
from skyiac.loader.tasks import load_data
from tests.support.front import refusal

DOTENV = """\
# a comment
export A=1  # and another
B = "two\\nlines"
C='it is #1'

D=${A}-${FROM_SHELL}-${NOWHERE:-default}
E=
"""


@pytest.mark.parametrize("encode", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
def test_an_env_file_reads_as_in_dotenv(write, monkeypatch, encode):
    monkeypatch.setenv("FROM_SHELL", "shell")
    Path(".env").write_bytes(encode(DOTENV))
    (task,) = load_data({}, Overrides(env_files=[".env"])).tasks
    assert task.envs == {"A": "1", "B": "two\nlines", "C": "it is #1", "D": "1-shell-default", "E": ""}


def test_a_flag_goes_over_an_env_file_and_that_over_the_task(write):
    write(".env", "B=file\nC=file")
    write(".secrets", "S=file\nT=file")
    flags = Overrides(env_files=[".env"], envs={"C": "flag"}, secret_files=[".secrets"], secrets={"T": "flag"})
    result = load_data({"envs": dict.fromkeys("ABCS", "task")}, flags)
    assert result.tasks[0].envs == {"A": "task", "B": "file", "C": "flag"}
    assert result.secrets == {"S": "file", "T": "flag"}


def test_a_bad_line_is_named_and_not_shown(write):
    write(".env", "A=1\n\n\nnot an assignment\n9X=2\n")
    errors = refusal(load_data, {}, Overrides(secret_files=[".env"], env_files=["missing.env"]))
    assert [(error.code, error.span.line) for error in errors] == [
        ("env-file-syntax", 4),
        ("invalid-name", 5),
        ("file-not-found", None),
    ]
    assert all(error.span.source is None for error in errors)


def test_variables_cannot_blow_an_env_file_up(write):
    write(".env", "A=0123456789\n" + "A=${A}${A}\n" * 60)
    assert [error.code for error in refusal(load_data, {}, Overrides(env_files=[".env"]))] == ["file-too-large"]
