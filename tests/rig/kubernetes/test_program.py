"""`Cluster` and `Volume` in a user's own program, with the real Kubernetes plugin."""

import pytest

from tests.support.programs import apply, start_program
from tests.support.waiting import eventually


@pytest.mark.full
def test_pods_are_seen_and_are_not_replaced_by_an_edit(user, kube):
    def program(**arguments):
        return f"""
            data = Volume("data", type="k8s-pvc", infra="k8s", size="1Gi", allow_loss=True)
            Cluster("train", infra="k8s", volumes={{"/data": data}}, run="touch result", **{arguments!r})
        """

    user = start_program(user)
    apply(user, program(), "--skip-preview")
    user("wait", "dev-train")
    orphans = user.json("status", "--orphans")["orphans"]
    assert [each for each in orphans if each["name"].startswith(kube.namespace)] == []

    refused = apply(user, program(image_id="docker:registry.test/other:1"), "--skip-preview", code=None)
    assert "would change the place" in refused.text, refused.text
    user("ssh", "dev-train", "--", "test -e result")

    user.pulumi("destroy", "--yes", "--skip-preview")
    eventually(lambda: not kube.leftovers(), timeout=120)
