import os

import pytest

from skyiac.errors import SkyiacError
from skyiac.targets.kubernetes.api.diagnosis import why_not_running
from skyiac.targets.kubernetes.api.kubeconfig import Contexts, read_contexts
from skyiac.targets.kubernetes.api.service import addresses


def test_without_a_file_there_is_no_context():
    assert read_contexts() == Contexts({}, None)


def test_the_first_file_to_set_something_wins(tmp_path, monkeypatch):
    files = {
        "empty": "",
        "first": "{current-context: a, contexts: [{name: a, context: {namespace: ml}}]}",
        "second": "{current-context: b, contexts: [{name: a, context: {namespace: no}}, {name: b, context: {}}]}",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(str(tmp_path / name) for name in ("absent", *files)))
    assert read_contexts() == Contexts({"a": "ml", "b": "default"}, "a")


@pytest.mark.parametrize("text", ["token: canary: [", "- canary", "contexts: [canary]"])
def test_a_broken_file_is_named_and_not_quoted(tmp_path, monkeypatch, text):
    (tmp_path / "config").write_text(text)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    with pytest.raises(SkyiacError, match=str(tmp_path / "config")) as raised:
        read_contexts()
    assert "canary" not in str(raised.value)


@pytest.mark.parametrize(
    ("kind", "ingress", "address"),
    [
        ("LoadBalancer", [{"hostname": "lb.example"}], "lb.example:80"),
        ("LoadBalancer", [{"ip": "2001:db8::1"}], "[2001:db8::1]:80"),
        ("LoadBalancer", [], "192.0.2.7:31000"),
        ("ClusterIP", [], "10.96.0.5:80"),
    ],
)
def test_where_a_port_is_reached(kind, ingress, address):
    spec = {"type": kind, "clusterIP": "10.96.0.5", "ports": [{"port": 80, "nodePort": 31000}]}
    service = {"spec": spec, "status": {"loadBalancer": {"ingress": ingress}}}
    assert addresses(service, {"status": {"hostIP": "192.0.2.7"}}) == {"80": address}


@pytest.mark.parametrize("reason", ["ErrImagePull", "ImagePullBackOff"])
@pytest.mark.parametrize(
    ("cause", "category"), [("pull QPS exceeded", "stuck"), ("429 Too Many Requests", "stuck"), ("not found", "failed")]
)
def test_a_pull_that_may_yet_succeed_is_waited_for(reason, cause, category):
    waiting = {"reason": reason, "message": cause if reason == "ErrImagePull" else 'Back-off pulling image "big:1"'}
    pod = {"metadata": {}, "status": {"containerStatuses": [{"image": "big:1", "state": {"waiting": waiting}}]}}
    events = [{"message": f'Failed to pull image "big:1": {cause}'}, {"message": f"Error: {reason}"}]
    problem = why_not_running(pod, events, [])
    assert (problem.category, problem.message.endswith(cause)) == (category, True)
