"""`Service` on a pool, where each replica has a gateway and a host of its own."""

import pytest

from tests.support.services import PULUMI_PROGRAM, Load, write_service

TASK = {"resources": {"infra": "ssh/lab", "accelerators": "L4:1"}}


@pytest.mark.full
@pytest.mark.timeout(600)
def test_an_update_goes_to_another_host_and_drops_no_request(skyiac, pool):
    (skyiac.home / "state").mkdir(parents=True)
    user = skyiac.but(env={"PULUMI_CONFIG_PASSPHRASE": "example"})
    user.write("Pulumi.yaml", {"name": "site", "runtime": "python"})
    user.write("__main__.py", PULUMI_PROGRAM)
    user.pulumi("stack", "init", "dev")
    try:
        write_service(user, TASK, "one")
        user.pulumi("up", "--yes")
        outputs = user.pulumi("stack", "output", "--json", "--show-secrets").json
        user.pulumi("preview", "--expect-no-changes")

        with Load(outputs["endpoint"], outputs["token"]).steady() as load:
            assert load.await_replicas(1)[1]["says"] == "one"
            write_service(user, TASK, "two")
            user.pulumi("up", "--yes", "--skip-preview")
            assert load.await_replicas(1)[2]["says"] == "two"

        assert load.errors == []
        user.pulumi("preview", "--expect-no-changes")
    finally:
        user.pulumi("destroy", "--yes", "--skip-preview")
