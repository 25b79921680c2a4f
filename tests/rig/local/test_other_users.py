"""The servers that skyiac runs for the engine refuse the machine's other users. It takes root to be another."""

import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from skyiac.engine import inline, plugin

NOBODY = 65534
_CALL = """
import os, sys, grpc
uid, port, method = sys.argv[1:]
channel = grpc.insecure_channel(f"127.0.0.1:{port}", options=[("grpc.enable_http_proxy", 0)])
os.setuid(int(uid))  # The channel connects at its first call.
try:
    channel.unary_unary(method)(b"", timeout=60)
    print("OK")
except grpc.RpcError as error:
    print(error.code().name)
"""


def port_in(env):
    return env["PULUMI_DEBUG_PROVIDERS"].rpartition(":")[2]


@contextmanager
def plugin_in_process():
    with plugin.serve_plugin(Path(), {}) as env:
        yield port_in(env), "ResourceProvider"


@contextmanager
def plugin_of_the_engine():
    argv = [plugin.launcher_directory() / "pulumi-resource-skyiac", "127.0.0.1:1"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip(), "ResourceProvider"
        finally:
            process.kill()


@contextmanager
def language_server():
    with inline.serve_program(lambda: None) as flags:
        yield flags[0].rpartition(":")[2], "LanguageRuntime"


@pytest.mark.parametrize("server", [plugin_in_process, plugin_of_the_engine, language_server])
def test_only_its_own_user_is_served(server):
    with server() as (port, service):
        calls = ([str(uid), port, f"/pulumirpc.{service}/GetPluginInfo"] for uid in (NOBODY, os.getuid()))
        answers = [subprocess.check_output([sys.executable, "-c", _CALL, *call], text=True) for call in calls]
    assert answers == ["PERMISSION_DENIED\n", "OK\n"]
