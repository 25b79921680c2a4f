"""Users with few rights, and images with few tools."""

import re
from pathlib import Path

import pytest
import yaml

from skyiac.errors import SkyiacError
from skyiac.targets.kubernetes.api.pod import Pod
from tests.rig.kubernetes.cluster import CONTEXT, IMAGE_WITHOUT_BASH, IMAGE_WITHOUT_PYTHON, NON_ROOT_IMAGE

MANUAL = Path(__file__).parents[3] / "docs/targets/kubernetes.md"


def from_the_manual(word):
    blocks = re.findall("```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    return yaml.safe_load(next(block for block in blocks if word in block))


def test_the_manuals_role_suffices_for_a_non_root_image_in_a_restricted_namespace(user, kube):
    kube.kubectl("label", "namespace", kube.namespace, "pod-security.kubernetes.io/enforce=restricted")
    token = kube.token_of_user(*from_the_manual("kind: Role")["rules"])
    kube.kubeconfig(Path.home() / ".kube/config", user={"token": token})
    task = {
        "num_nodes": 2,
        "resources": {"infra": "k8s", "image_id": NON_ROOT_IMAGE},
        "volumes": {"~/shared": {"size": "1Gi", "config": {"access_mode": "ReadWriteMany"}}},
        "run": 'touch here ~/there ~/shared/$SKYPILOT_NODE_RANK && ssh t-1 "echo uid \\$(id -u) on \\$(hostname)"',
    }
    assert "violates PodSecurity" in user("up", user.write("t.yaml", task), "-y", code=1).err

    task["config"] = from_the_manual("runAsNonRoot")
    assert "uid 4321 on t-1" in user("up", user.write("t.yaml", task), "-y").out
    assert {"state-t-0", "state-t-1"} < set(kube.names("pvc"))
    assert user.clusters()["t"]["status"] == "UP"
    user("down", "t", "-y")
    assert [name for name in kube.leftovers() if not name.startswith("user-")] == []


@pytest.mark.full
def test_python_is_installed_in_an_image_that_lacks_it(user):
    task = {"resources": {"infra": "k8s", "image_id": IMAGE_WITHOUT_PYTHON}, "run": "sudo -E python3 -c 'print(6 * 7)'"}
    assert "42" in user("up", user.write("t.yaml", task), "-y").out


def test_what_cannot_be_installed_is_named(user, kube):
    task = user.write("t.yaml", {"resources": {"infra": "k8s", "image_id": IMAGE_WITHOUT_BASH}})
    kube.kubectl("create", "-f", "-", stdin=user("compile", task, "--format", "manifests").out)
    with pytest.raises(SkyiacError) as raised:
        Pod(CONTEXT, kube.namespace, "t", 0, "task", "python3").wait({}, print)
    assert "the image lacks bash python3, and skyiac cannot add that (it has no package manager)" in str(raised.value)
