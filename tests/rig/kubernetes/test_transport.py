import base64
import json
import os
import pty
import random
import socket
import subprocess
import sys
import termios
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from wsgiref.simple_server import make_server

import pytest

from skyiac.errors import SkyiacError
from skyiac.remote.transport import UnreachableError
from skyiac.targets.kubernetes.api import connect
from skyiac.targets.kubernetes.api.client import Api, path_of
from tests.rig.kubernetes import stateful_sets
from tests.rig.kubernetes.cluster import CONTEXT, NODE_IP, PROGRAMS
from tests.support.waiting import eventually

EXEC_RIGHTS = {"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["get", "create"]}


def address_in(kube):
    place = {"context": CONTEXT, "namespace": kube.namespace, "stateful_set": "plain", "rank": 0}
    return place | {"container": "task", "python": "python3"}


@pytest.fixture(scope="module")
def shared(cluster, tmp_path_factory):
    with cluster.new_namespace() as inside, pytest.MonkeyPatch.context() as patch:
        patch.setenv("KUBECONFIG", str(inside.kubeconfig(tmp_path_factory.mktemp("kube") / "config")))
        stateful_sets.start(inside).wait({}, print)
        patch.undo()
        yield inside


@pytest.fixture
def kubeconfig(shared):
    return shared.kubeconfig(Path.home() / ".kube/config")


@pytest.fixture
def transport(shared, kubeconfig):
    return connect(address_in(shared))


def test_words_streams_and_exit_code_arrive_as_they_are(transport):
    words = ["a b", "", "$HOME", "'\"", "é&x=%20+", "two\nlines"]
    done = transport.run(["sh", "-c", 'printf "%s|" "$@"; echo oops >&2; exit 7', "sh", *words])
    assert (done.code, done.stdout.decode(), done.stderr) == (7, "|".join(words) + "|", "oops\n")


def test_a_command_that_answers_while_it_reads_gets_all_its_input_and_its_end(transport):
    data = random.Random(0).randbytes(20 << 20)
    done = transport.run(["cat"], data)
    assert (done.code, done.stdout == data) == (0, True)


def test_a_missing_program_is_exit_code_127(transport):
    assert transport.run(["no-such-program"]).code == 127


def test_a_signal_ends_a_command_as_it_would_in_a_shell(transport):
    assert transport.run(["sh", "-c", "kill -PIPE $$"]).code == 128 + 13


def test_input_that_comes_after_a_commands_end_costs_neither_its_output_nor_its_exit_code(transport):
    def run(_):
        done = transport.run(["sh", "-c", "printf out; printf err >&2; exit 7", "one-of-many"], bytes(1 << 20))
        return done.code, done.stdout, done.stderr

    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(run, range(60))) == {(7, b"out", "err")}
    eventually(lambda: transport.run(["sh", "-c", "grep -s 'one-of-man[y]' /proc/*/cmdline"]).stdout == b"")


def test_a_lost_kubelet_is_not_taken_for_the_commands_success(transport):
    with transport.spawn(["sh", "-c", "echo ready; cat; exit 7"]) as process:
        assert process.stream.recv(6) == b"ready\n"
        subprocess.run(["ss", "--kill", "--tcp", "dst", f"{NODE_IP}:10250"], check=True, capture_output=True)
        with pytest.raises(UnreachableError, match="was cut"):
            process.wait()


def test_closing_ends_the_input_of_the_command(transport):
    mark = f"/tmp/closed-{os.urandom(4).hex()}"
    with transport.spawn(["sh", "-c", f"echo ready; cat; touch {mark}"]) as process:
        assert process.stream.recv(6) == b"ready\n"
    eventually(lambda: transport.run(["test", "-e", mark]).code == 0)


def attach(kube, argv, terminal, **streams):
    program = f"connect({address_in(kube)}).attach({argv}, terminal={terminal})"
    code = f"from skyiac.targets.kubernetes.api import connect; raise SystemExit({program})"
    return subprocess.Popen([sys.executable, "-c", code], **streams)


def test_attach_uses_the_callers_own_streams(shared, kubeconfig):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    child = attach(shared, ["sh", "-c", "cat; echo oops >&2; exit 3"], False, **pipes)
    assert (child.communicate(b"hello"), child.returncode) == ((b"hello", b"oops\n"), 3)


def test_attach_lends_the_terminal_and_gives_it_back(shared, kubeconfig):
    outer, inner = pty.openpty()
    subprocess.run(["stty", "rows", "31", "cols", "97"], stdin=inner, check=True)
    modes = termios.tcgetattr(inner)
    script = 'trap "exit 9" INT; until [ "$(stty size)" = "31 97" ]; do sleep 0.05; done; echo sized; read line'
    child = attach(shared, ["sh", "-c", script], True, stdin=inner, stdout=inner)
    assert os.read(outer, 100).startswith(b"sized")
    os.write(outer, b"\x03")
    assert child.wait() == 9
    assert termios.tcgetattr(inner) == modes


def credential_plugin(tmp_path, script):
    path = tmp_path / "plugin"
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return {"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": str(path), "interactiveMode": "Never"}}


def credential(token):
    status = {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}}
    return f"echo '{json.dumps(status)}'"


def test_a_credential_plugin_is_run_again_when_its_token_has_expired(shared, kubeconfig, tmp_path):
    expired, good = credential("expired"), credential(shared.token_of_user(EXEC_RIGHTS))
    script = f"echo >>{tmp_path}/calls; if [ $(wc -l <{tmp_path}/calls) = 1 ]; then {expired}; else {good}; fi"
    shared.kubeconfig(kubeconfig, user=credential_plugin(tmp_path, script))
    for _ in range(2):
        assert connect(address_in(shared)).run(["echo", "hi"]).stdout == b"hi\n"
    assert (tmp_path / "calls").read_text() == "\n\n"


def test_a_failing_credential_plugin_is_quoted(shared, kubeconfig, tmp_path):
    shared.kubeconfig(kubeconfig, user=credential_plugin(tmp_path, "echo 'your session has ended' >&2; exit 1"))
    with pytest.raises(UnreachableError, match=r"credential plugin failed.*your session has ended"):
        connect(address_in(shared)).run(["true"])


def test_kubectl_renews_an_oidc_token_and_saves_the_new_refresh_token(shared, kubeconfig, monkeypatch):
    """The issuer hands out a service account's token, which is a JWT that this API server accepts."""
    tokens = {"access_token": "unused", "id_token": shared.token_of_user(EXEC_RIGHTS), "refresh_token": "rotated"}

    def issue(request, respond):
        respond("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(tokens if request["PATH_INFO"] == "/token" else {"token_endpoint": f"{url}/token"}).encode()]

    monkeypatch.setenv("PATH", str(PROGRAMS), prepend=os.pathsep)
    with make_server("127.0.0.1", 0, issue) as issuer:
        url = f"http://127.0.0.1:{issuer.server_port}"
        config = {"idp-issuer-url": url, "client-id": "skyiac", "refresh-token": "first"}
        shared.kubeconfig(kubeconfig, user={"auth-provider": {"name": "oidc", "config": config}})
        threading.Thread(target=issuer.serve_forever, args=(0.01,), daemon=True).start()
        assert connect(address_in(shared)).run(["echo", "hi"]).stdout == b"hi\n"
        issuer.shutdown()
    assert "refresh-token: rotated" in kubeconfig.read_text()


def test_a_user_without_the_right_is_told_which(shared, kubeconfig):
    shared.kubeconfig(kubeconfig, user={"token": shared.token_of_user()})
    with pytest.raises(SkyiacError, match=r'cannot .* resource "pods/exec"') as raised:
        connect(address_in(shared)).run(["true"])
    assert raised.value.code == "kubernetes-forbidden"


def test_embedded_keys_log_in_as_the_user_and_groups_that_they_impersonate(shared, kubeconfig):
    files = {"client-certificate-data": "admin.crt", "client-key-data": "admin.key"}
    keys = {key: base64.b64encode((shared.directory / name).read_bytes()).decode() for key, name in files.items()}
    shared.kubeconfig(kubeconfig, user={**keys, "as": "ana", "as-groups": ["ml", "ops"]})
    review = Api.of(CONTEXT).request("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body={})
    assert review["status"]["userInfo"] == {"username": "ana", "groups": ["ml", "ops", "system:authenticated"]}
    with pytest.raises(SkyiacError, match='User "ana" cannot'):
        connect(address_in(shared)).run(["true"])


def test_an_unreachable_cluster_is_never_read_as_a_missing_object(shared, kubeconfig):
    assert Api.of(CONTEXT).get(path_of("statefulsets", shared.namespace, "other")) is None
    shared.kubeconfig(kubeconfig, server="https://127.0.0.1:1")
    with pytest.raises(UnreachableError, match="Connection refused"):
        Api.of(CONTEXT).get(path_of("statefulsets", shared.namespace, "other"))
    with pytest.raises(UnreachableError, match="Connection refused"):
        connect(address_in(shared)).run(["true"])


def test_a_cut_stream_is_not_taken_for_the_commands_end(shared, kubeconfig):
    listener = socket.create_server(("127.0.0.1", 0))
    ends = []

    def copy(source, sink):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)

    def relay():
        ends.extend((listener.accept()[0], socket.create_connection(("127.0.0.1", 6443))))
        threading.Thread(target=copy, args=ends, daemon=True).start()
        copy(*reversed(ends))

    threading.Thread(target=relay, daemon=True).start()
    shared.kubeconfig(kubeconfig, server=f"https://127.0.0.1:{listener.getsockname()[1]}")
    with listener, connect(address_in(shared)).spawn(["sh", "-c", "echo ready; cat"]) as process:
        assert process.stream.recv(6) == b"ready\n"
        for end in ends:
            end.shutdown(socket.SHUT_RDWR)
        assert process.stream.recv(1) == b""
        with pytest.raises(UnreachableError, match="was cut"):
            process.wait()


def test_a_command_waits_for_a_pod_that_is_on_its_way_back(kube):
    stateful_sets.start(kube).wait({}, print)
    transport = connect(address_in(kube))
    transport.run(["touch", "/first"])
    kube.kubectl("delete", "pod", "plain-0")
    assert transport.run(["test", "-e", "/first"]).code == 1

    kube.kubectl("delete", "statefulset", "plain", "--cascade=foreground")
    with pytest.raises(UnreachableError, match="StatefulSet has been deleted"):
        transport.run(["true"])
