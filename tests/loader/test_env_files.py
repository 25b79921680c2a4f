import subprocess
from pathlib import Path

import pytest

from skyiac.compiler.overrides import Overrides
from skyiac.loader.tasks import load, load_data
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


def read(text):
    Path(".env").write_text(text)
    return load_data({}, Overrides(env_files=[".env"]))


@pytest.mark.parametrize(
    "typed",
    [
        "'ab${zz}cd'",
        "'$A ${A} ${zz:-x} `a`'",
        r"'a\\b\n'",
        "'C:\\data\\'",
        "'C:\\data\\'  # it's a folder",
        "'two\n  lines # kept'",
        """'{"a": "b=c"}'""",
        r'"ab\${A}cd"',
        r'"\\${A} \"q\" C:\a\b\f\v"',
        '"${A}${EMPTY:-default}${EMPTY}"',
        r"\${A}",
        "a#b=c",
        "''",
    ],
)
def test_a_value_is_what_a_shell_makes_of_it(write, typed):
    result = read(f"A=1\nEMPTY=\nV={typed}\nLAST='x'\n")
    shell = subprocess.run(["bash", "-c", '. ./.env; printf %s "$V"'], capture_output=True, text=True, check=True)
    assert result.tasks[0].envs == {"A": "1", "EMPTY": "", "V": shell.stdout, "LAST": "x"}
    assert result.diagnostics == ()


@pytest.mark.parametrize("typed", ["pa$$word", "a$b", "${}", "${a b}", r"C:\new\\x", "two words"])
def test_what_is_no_reference_stays_as_typed(write, typed):
    assert read(f"V={typed}").tasks[0].envs == {"V": typed}


def test_a_reference_to_nothing_gets_a_warning(write):
    assert [(each.code, each.span.line) for each in read("A=1\nB=ab${zz}cd").diagnostics] == [("unknown-variable", 2)]


def test_a_value_made_from_a_credential_is_a_secret(write, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "abc")
    assert read("A=x${HF_TOKEN}\nB=${A}\nC=1").secrets == {"A": "xabc", "B": "xabc"}


@pytest.mark.parametrize("flag", ["envs", "secrets"])
def test_a_value_that_is_not_utf8_is_refused(write, flag):
    assert [error.code for error in refusal(load_data, {}, Overrides(**{flag: {"X": "caf\udce9"}}))] == ["bad-encoding"]


def test_a_path_that_a_stack_cannot_record_is_refused_before_any_change(write):
    assert [error.code for error in refusal(load, write("caf\udce9/task.yaml", "run: go"))] == ["bad-encoding"]
