import shutil
import subprocess
import sys

import pytest

from skyiac.runtime import processes, sessions
from skyiac.runtime.directory import AgentDirectory


@pytest.mark.skipif(not processes.HAS_PROC, reason="logins are found in /proc")
@pytest.mark.parametrize(
    ("server", "home", "command", "counts"),
    [
        ("sshd-session", "node", "anything", True),
        ("sshd", "node", "bridge", False),
        ("sshd", "another user's", "anything", False),
        ("tmux", "node", "anything", False),
    ],
)
def test_only_a_login_to_the_nodes_own_home_counts(tmp_path, server, home, command, counts):
    (tmp_path / server).symlink_to(shutil.which("bash"))
    child = ["env", f"HOME={tmp_path / home}", sys.executable, "-I", "-c", "print(flush=True); input()", command]
    argv = [tmp_path / server, "-c", '"$@"; :', server, *child]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as login:
        login.stdout.readline()
        assert sessions.is_open(AgentDirectory(str(tmp_path)), str(tmp_path / "node")) == counts
        login.communicate(b"\n")
    assert not sessions.is_open(AgentDirectory(str(tmp_path)), str(tmp_path / "node"))
