import json
import subprocess
import sys

import pytest

from skyiac import __version__
from skyiac.cli.main import run


def test_version(capsys):
    assert run(["--version"]) == 0
    assert capsys.readouterr().out == f"skyiac {__version__}\n"


def test_wrong_usage_is_one_json_document_and_exit_2(capsys):
    assert run(["no-such-command", "--format", "json"]) == 2
    assert json.loads(capsys.readouterr().out)["error"]["code"] == "usage"


@pytest.mark.parametrize("group", [[], ["volumes"], ["catalog"], ["config"]])
def test_no_summary_is_cut_short_in_80_columns(group, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert run([*group, "--help"]) == 0
    assert "...\n" not in capsys.readouterr().out.partition("Commands:")[2]


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("--version >&- <&-", 0, ""),
        ("nothing 2>&-", 2, ""),
        ("nothing 2>/dev/full", 2, ""),
        ("schema --format json 1</dev/null", 2, "error: No such option"),
        ("--version >/dev/full", 1, "error: No space left on device"),
    ],
)
def test_a_closed_or_full_stream_gives_no_traceback(line, code, said):
    ended = subprocess.run(["bash", "-c", f'"$0" -m skyiac {line}', sys.executable], capture_output=True, text=True)
    assert (ended.returncode, ended.stdout, ended.stderr[: len(said) or None]) == (code, "", said)
    assert "Error" not in ended.stderr
