"""`state rotate` on a directory. `tests/rig/rotation.py` has the steps for every target."""

import io
import json
import shutil
from dataclasses import replace
from itertools import pairwise

import pytest

from skyiac.client.service import identities
from skyiac.compiler.service_secrets import FRONT_IDENTITY, GATEWAY_IDENTITY, NEXT_IDENTITIES
from skyiac.deploy.maintenance import hold, service_keys
from skyiac.engine.checkpoints import old_states
from skyiac.errors import SkyiacError
from skyiac.runtime.machine.ssh_logins import Process, connections_to_end
from skyiac.runtime.service.files import Identity, pem_blocks
from skyiac.state import backend_status
from skyiac.state.backend import Backend
from skyiac.state.object_location import objects_of
from tests.support.cli import local_task, local_volume
from tests.support.controller import await_log, holder_of, with_controller
from tests.support.maintenance import NEW, check_rotation, with_passphrase
from tests.support.processes import freeze_under, kill
from tests.support.team import two_users
from tests.support.vault import key_service
from tests.support.waiting import eventually

ROTATE = ("state", "rotate", "-y")
TO_NEW = {"SKYIAC_NEW_PASSPHRASE": NEW}


@pytest.fixture
def url(tmp_path):
    return f"file://{tmp_path / 'backend'}"


def test_the_generated_passphrase_is_made_anew(skyiac):
    skyiac("up", skyiac.write("t.yaml", local_task("c")), "-y")
    old = (skyiac.home / "passphrase").read_text()

    assert skyiac.json(*ROTATE)["stacks"] == [{"kind": "cluster", "name": "c"}]

    export = ("stack", "export", "--show-secrets", "--stack", "organization/skyiac/c")
    assert "agent_dir" in skyiac.pulumi(*export).out
    assert "incorrect passphrase" in with_passphrase(skyiac, old).pulumi(*export, code=None).err
    assert {path.read_text() for path in skyiac.home.glob("passphrase*")} == {(skyiac.home / "passphrase").read_text()}


@pytest.mark.full
def test_a_rotation_converges_after_kills(skyiac, url):
    check_rotation(*two_users(skyiac, url), url)


@pytest.mark.full
def test_a_key_service_replaces_a_passphrase_and_then_itself(skyiac, url, monkeypatch):
    user, stale = two_users(skyiac, url)
    user.write("code/file", "text")
    user("up", user.write("t.yaml", local_task("c", workdir="code")), "-y")
    with key_service(monkeypatch) as keys:
        for name in ("first", "second"):
            steps = user.json(*ROTATE, "--secrets-provider", provider := f"hashivault://{name}")["next_steps"]
            assert steps == [f"in .skyiac.yaml, set `state.secrets_provider` to {provider}"]
            assert provider in user("volumes", "apply", user.write("v.yaml", local_volume(name)), "-y", code=1).err
            user(*ROTATE, code=1)
            user.write(".skyiac.yaml", {"state": {"backend": url, "secrets_provider": provider}})
        del keys["first"]
        user("preview", user.write("t.yaml", local_task("c", workdir="code", run="true")), "--save-plan", "plan.json")
        user(*ROTATE)

        assert "before a `state rotate`" in user("up", "--plan", "plan.json", "-y", code=1).err
        assert with_passphrase(stale, "any")("up", "t.yaml", "-y", "--take-over", "--rerun").code == 0
        user(*ROTATE, env=TO_NEW)

    user.write(".skyiac.yaml", {"state": {"backend": url}})
    assert with_passphrase(stale, NEW).changes("t.yaml") == []


@pytest.mark.full
def test_a_cluster_that_is_out_of_reach_is_named_and_finished_later(skyiac, url):
    user, _ = two_users(skyiac, url)
    user("up", user.write("t.yaml", local_task("c", num_nodes=2)), "-y")
    head = next(user.home.glob("nodes/c-*-0"))
    trusted = (head / "agent/trusted.pem").read_text()
    kill(freeze_under(head))
    head.rename(away := head.with_name("away"))

    result = user.json(*ROTATE, env=TO_NEW, code=1)

    assert [(each["name"], each["is_off"]) for each in result["waiting"]] == [("c", False)]
    away.rename(head)
    user = with_passphrase(user, NEW)
    assert user.json("state", "rotate", "--resume")["waiting"] == []
    assert trusted not in (head / "agent/trusted.pem").read_text()


@pytest.mark.full
def test_controllers_pause_and_only_those_with_the_new_key_go_on(skyiac, url):
    first, second = map(with_controller, two_users(skyiac, url))
    second("up", second.write("t.yaml", local_task("c", run="tail -f /dev/null")), "-y", "-d", "--down")
    await_log(second, "Watching every cluster")

    first(*ROTATE, env=TO_NEW)

    await_log(second, "has given")
    eventually(lambda: (holder_of(first) or {}).get("user") == "first")
    first = with_passphrase(first, NEW)
    first("cancel", "c", 1)
    eventually(lambda: not second.node_directories(), timeout=180)


@pytest.mark.full
def test_nothing_changes_unless_every_stack_opens(skyiac, url, tmp_path):
    user, other = two_users(skyiac, url)
    user("up", user.write("t.yaml", local_task("mine")), "-y")
    with_passphrase(other, "a third")("up", user.write("o.yaml", local_task("theirs")), "-y")
    shutil.copytree(tmp_path / "backend/.pulumi", tmp_path / "before")

    assert "the state of theirs was encrypted with another" in user(*ROTATE, env=TO_NEW, code=1).err

    for path in (tmp_path / "before").rglob("*.json"):
        assert (tmp_path / "backend/.pulumi" / path.relative_to(tmp_path / "before")).read_bytes() == path.read_bytes()
    user("down", "mine", "-y")


@pytest.mark.full
def test_the_generated_passphrase_stays_while_another_backend_needs_it(skyiac, url):
    team = skyiac.but(cwd=skyiac.cwd / "team")
    team.write(".skyiac.yaml", {"state": {"backend": url}})
    team("up", team.write("t.yaml", local_task("c")), "-y")

    assert skyiac.json(*ROTATE, code=1)["error"]["code"] == "passphrase-shared"
    team(*ROTATE, "--new-passphrase-file", team.write("new", f"{NEW}\n"))
    skyiac(*ROTATE)

    assert with_passphrase(team, NEW).changes("t.yaml") == []


@pytest.mark.parametrize(
    ("flags", "new", "says"),
    [
        ((), None, "no terminal to ask for the new passphrase"),
        ((), "", "is empty"),
        ((), "secret\n", "line break"),
        ((), "shared", "is the old one"),
        (("--secrets-provider", "awskms://key"), NEW, "more than one new key"),
        (("--secrets-provider", "passphrase"), None, "takes a URL"),
        (("--new-passphrase-file", "absent"), None, "absent: No such file"),
        (("--resume",), NEW, "takes no new key"),
    ],
)
def test_a_bad_new_key_is_refused(skyiac, url, flags, new, says):
    user, _ = two_users(skyiac, url)

    result = user(*ROTATE, *flags, env={} if new is None else {"SKYIAC_NEW_PASSPHRASE": new}, code=None)

    assert (says in result.err, result.code in (1, 2)) == (True, True), result.err
    assert backend_status.read(Backend(url)) == backend_status.Status()


def test_a_closed_backend_is_taken_over_only_from_a_command_that_is_silent(url):
    backend, work = Backend(url), replace(hold.new_work("rotate", None), machine="another")
    backend_status.update(backend, lambda status: replace(status, work=work))

    with pytest.raises(SkyiacError, match="is rotating the keys"), hold.closed(backend, "rotate"):
        pass
    with pytest.raises(SkyiacError, match="is rotating the keys"):
        backend_status.read(backend).require_open(backend)
    backend_status.read(backend).require_open(backend.without_key())

    backend_status.update(backend, lambda status: replace(status, work=replace(work, alive_at=work.alive_at - 61)))
    hold.reopen(backend)
    assert backend_status.read(backend).work is None


def test_a_newer_status_is_refused(url):
    objects_of(Backend(url)).put(backend_status.KEY, io.BytesIO(b'{"format": 2}'))

    with pytest.raises(SkyiacError, match="newer skyiac"):
        backend_status.read_if_possible(Backend(url))


def test_only_current_states_and_the_lists_of_updates_are_kept():
    kept = ["stacks/p/a.json", "stacks/p/a.json.attrs", "stacks/p/b.json.bak.json", "stacks/p/zipped.json.gz"]
    kept += ["history/p/a/a-1.history.json", "history/p/a/a-2.history.json.gz", "stacks/p/a.pulumi-tags"]
    old = ["stacks/p/a.json.bak", "stacks/p/a.json.bak.attrs", "stacks/p/a.json.gz", "stacks/p/a.json.17988"]
    old += ["history/p/a/a-1.checkpoint.json", "history/p/a/a-2.checkpoint.json.gz", "backups/p/a/a.17988.json"]

    assert old_states([f".pulumi/{key}" for key in kept + old]) == [f".pulumi/{key}" for key in old]


def test_every_login_ends_but_its_own_and_those_of_other_nodes():
    table = [
        Process(1, 0, "sshd: /usr/sbin/sshd -D [listener] 0 of 10-100 startups"),
        Process(2, 1, "sshd: root [priv]"),
        Process(10, 1, "sshd: root@notty"),
        Process(11, 10, "python3 -", "198.51.100.1"),
        Process(20, 1, "sshd: root@notty"),
        Process(21, 20, "orted", "10.0.0.2"),
        Process(30, 1, "sshd: root@pts/0,pts/1"),
        Process(31, 30, "-bash", "198.51.100.7"),
        Process(40, 1, "sshd-session: root"),
        Process(50, 1, "python3 train.py sshd: root"),
    ]

    assert connections_to_end(table, 11, ["10.0.0.2"]) == [30, 40]


def test_a_front_and_its_gateways_trust_each_other_one_step_apart():
    def trusts(end, other):
        return pem_blocks(Identity.parse(other).own)[1] in pem_blocks(Identity.parse(end).peer)

    first, *wanted = (identities.make() for _ in range(3))
    steps = [{FRONT_IDENTITY: first[0], GATEWAY_IDENTITY: first[1], NEXT_IDENTITIES: json.dumps(wanted)}]
    while NEXT_IDENTITIES in steps[-1]:
        steps.append(service_keys.next_step(steps[-1]))

    assert steps[-1] == {FRONT_IDENTITY: wanted[-1][0], GATEWAY_IDENTITY: wanted[-1][1]}
    for before, after in pairwise(steps):
        for front, gateway in ((before, after), (after, before), (after, after)):
            assert trusts(front[FRONT_IDENTITY], gateway[GATEWAY_IDENTITY])
            assert trusts(gateway[GATEWAY_IDENTITY], front[FRONT_IDENTITY])
