"""Checks a repository out, without history."""

from __future__ import annotations

import os
import re
import shlex
from typing import Mapping

from skyiac.runtime.download import split_login
from skyiac.runtime.programs import run
from skyiac.runtime.wire import AgentError

# The login travels in the environment: in the URL it would stand in the process list, and in .git/config.
_HELPER = r"""!f() { printf 'username=%s\npassword=%s\n' "$SKYIAC_GIT_USER" "$SKYIAC_GIT_PASSWORD"; }; f"""
_ACCESS_HINT = "check `url` and `ref`; for a private repository over https, pass `--secret GIT_TOKEN`"


def check_out(url: str, ref: str | None, path: str, token: str | None, env: Mapping[str, str], state: str) -> str:
    """Check `ref` out at `path`, and return its commit."""
    url, login = split_login(url)
    login = login or (("x-access-token", token) if token else None)
    known_hosts = f'UserKnownHostsFile="{state}/known_hosts" ~/.ssh/known_hosts'
    ssh = ["ssh", "-oBatchMode=yes", "-oStrictHostKeyChecking=accept-new", "-o", known_hosts]
    env = {"GIT_SSH_COMMAND": shlex.join(ssh), **env, "GIT_TERMINAL_PROMPT": "0"}
    options = ["-C", path, "-c", "gc.auto=0", "-c", "core.logAllRefUpdates=false"]
    if login:
        env.update(SKYIAC_GIT_USER=login[0], SKYIAC_GIT_PASSWORD=login[1])
        options += ["-c", "credential.helper=", "-c", f"credential.helper={_HELPER}"]

    def git(*arguments: str, hint: str | None = None) -> str | None:
        """The output of a git command. A failure raises if there is a `hint`, and otherwise returns None."""
        done = run(["git", *options, *arguments], env)
        if done.returncode == 127:
            raise AgentError("missing-tool", "a git workdir needs git on the node", "install it there")
        if done.returncode and hint:
            raise AgentError("clone-failed", f"cannot check out {url}: {' '.join(done.stderr.split())}", hint)
        return None if done.returncode else done.stdout.strip()

    os.makedirs(path, exist_ok=True)
    git("init", "--quiet", hint="check the node's disk")
    git("config", "remote.origin.url", url)
    wanted = "FETCH_HEAD"
    may_be_commit = bool(ref and re.fullmatch("[0-9a-f]{4,}", ref))
    hint = None if may_be_commit else _ACCESS_HINT
    if git("fetch", "--quiet", "--depth=1", "--", "origin", ref or "HEAD", hint=hint) is None:
        # No server serves a commit by a short id, and some serve only the tips of branches.
        everything = ("--depth=2147483647", "--tags", "origin", "+refs/heads/*:refs/remotes/origin/*")
        git("fetch", "--quiet", *everything, hint=_ACCESS_HINT)
        wanted = str(ref)
    commit = git("rev-parse", "--verify", f"{wanted}^{{commit}}", hint=f"check that it has the commit {ref}")
    git("checkout", "--quiet", "--detach", "--force", str(commit), hint="check the node's disk")
    return str(commit)
