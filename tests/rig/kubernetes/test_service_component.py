"""`Service` where replicas bill, and a stock `pulumi up` that fails deletes nothing."""

import pytest

from tests.support.services import PULUMI_PROGRAM, Load, write_service
from tests.support.waiting import eventually

TASK = {"resources": {"infra": "k8s"}}


@pytest.mark.full
@pytest.mark.timeout(1200)
def test_the_replicas_of_a_bad_version_end_their_bill_and_the_old_serve_on(user, kube):
    def apply(says, code=0, **keys):
        write_service(user, TASK | keys, says)
        return user.pulumi("up", "--yes", "--skip-preview", code=code)

    (user.home / "state").mkdir(parents=True)
    user = user.but(env={"PULUMI_CONFIG_PASSPHRASE": "example"})
    user.write("Pulumi.yaml", {"name": "site", "runtime": "python"})
    user.write("__main__.py", PULUMI_PROGRAM)
    user.pulumi("stack", "init", "dev")
    apply("one")
    outputs, first_pods = user.pulumi("stack", "output", "--json", "--show-secrets").json, kube.names("pods")
    load = Load(outputs["endpoint"], outputs["token"])

    assert "| no such model" in apply("bad", run="echo no such model; exit 1", code=None).text
    eventually(lambda: kube.names("pods") == first_pods, timeout=200)
    assert load.post().answer["says"] == "one"
    assert "web-3-head" in user.pulumi("preview").out  # The same edit is tried on a new replica.

    apply("two")
    assert (load.post().answer["says"], len(kube.names("statefulsets"))) == ("two", 2)
    user.pulumi("preview", "--expect-no-changes")
    user.pulumi("destroy", "--yes", "--skip-preview")
    eventually(lambda: not kube.leftovers(), timeout=120)
