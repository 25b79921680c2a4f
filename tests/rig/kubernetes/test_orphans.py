import pytest

from skyiac.targets.kubernetes.api.pod import OWNER_LABEL


@pytest.mark.full
def test_an_object_whose_label_no_stack_has_is_an_orphan(user, kube):
    volume = {"name": "owned", "type": "k8s-pvc", "infra": "k8s", "size": "1Gi"}
    user("volumes", "apply", user.write("volume.yaml", volume), "-y")
    for name in ("lost", "a-strangers"):
        kube.kubectl("create", "service", "clusterip", name, "--tcp=80")
    kube.kubectl("label", "service", "lost", f"{OWNER_LABEL}=0123456789ab")

    def orphans(someone):
        found = someone.json("status", "--orphans")["orphans"]
        return [each["removal"].partition(" -n ")[2] for each in found if each["name"].startswith(kube.namespace)]

    assert orphans(user) == [f"{kube.namespace} delete service lost"]
    stateless = user.but(home=user.home.with_name("stateless"))
    assert f"{kube.namespace} delete persistentvolumeclaim owned" in orphans(stateless)[0]
