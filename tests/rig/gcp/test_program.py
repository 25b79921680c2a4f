"""`Cluster` in a user's own program, where nodes are another plugin's resources and have a price."""

import pytest

from tests.support.programs import apply, start_program


@pytest.mark.full
def test_a_vm_is_priced_and_is_replaced_only_when_that_is_allowed(skyiac, project):
    def cluster(**arguments):
        return f"Cluster('train', **{ {'infra': 'gcp/us-central1', 'run': 'touch result'} | arguments!r})"

    user = start_program(skyiac)
    apply(user, cluster(), "--skip-preview")
    user("wait", "dev-train")
    assert user.clusters()["dev-train"]["hourly_cost"] == user.json("cost")["total"]["hourly_cost"] > 0
    assert user.json("status", "--orphans")["orphans"] == []

    refused = apply(user, cluster(infra="gcp/us-east1"), code=None)
    assert ("would change the place" in refused.text, "Updating" in refused.text) == (True, False), refused.text
    user("ssh", "dev-train", "--", "test -e result")

    apply(user, cluster(infra="gcp/us-east1", run="true", allow_loss=True), "--skip-preview")
    assert user.clusters()["dev-train"]["infra"].startswith("gcp/us-east1")
    user("ssh", "dev-train", "--", "test ! -e result")
    user.pulumi("destroy", "--yes", "--skip-preview")
    assert user.json("status", "--orphans")["orphans"] == []
