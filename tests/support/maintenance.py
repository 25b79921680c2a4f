"""`state rotate` and `state move` under `kill -9`, whatever the backend is."""

import json
import random
from subprocess import TimeoutExpired

from skyiac.state import backend_status
from skyiac.state.backend import Backend
from skyiac.state.object_location import files_of
from tests.support.cli import local_task, local_volume
from tests.support.lifetime import lose, nodes_of
from tests.support.processes import kill_with_children
from tests.support.waiting import eventually

OLD, NEW = "shared", "the new passphrase"
_RUN = 'echo "attempt $(cat word) ${#TOKEN}"; until [ -e "$GATE" ]; do sleep 0.1; done'


def fill(user):
    """A cluster with a running job, uploads and a backup; a volume; and what a deleted cluster leaves."""
    user.write("code/word", "uploaded")
    keys = {"workdir": "code", "secrets": {"TOKEN": None}, "envs": {"GATE": str(user.cwd / "gate")}}
    user("up", user.write("t.yaml", local_task("train", num_nodes=2, run=_RUN, **keys)), "-y", "-d", *secret())
    user("volumes", "apply", user.write("v.yaml", local_volume("data")), "-y")
    user("up", user.write("gone.yaml", local_task("gone", run="echo ended")), "-y")
    user("down", "gone", "-y")
    user.await_status("train", 1, "RUNNING")
    user("watch", "--once")


def secret():
    return "--secret", "TOKEN=canary"


def with_passphrase(user, passphrase):
    return user.but(env=user.env | {"PULUMI_CONFIG_PASSPHRASE": passphrase})


def files_in(url):
    files = files_of(Backend(url))
    return {key: files.get(key) for folder in (".pulumi", ".skyiac") for key in files.walk(folder)}


def kill_until_done(user, arguments, url, first_delay, seed, env=None):
    """Kills the command ever later, until a run is quicker. Gives the backend's status after each kill."""
    chance, delay, seen = random.Random(seed), first_delay, []
    while True:
        command = user.start(*arguments, env=env)
        assert command.stderr.readline().startswith("This "), command.communicate()
        try:
            command.wait(delay * chance.uniform(0.8, 1))
        except TimeoutExpired:
            kill_with_children(command)
            seen.append(backend_status.read(Backend(url)))
            delay *= 1.3
        else:
            assert command.returncode == 0, command.communicate()
            command.communicate()
            return seen


def check_rotation(first, second, url, seed=0):
    fill(first)
    second("queue", "train")
    before = files_in(url)
    state = next(content for key, content in before.items() if key.endswith("/train.json"))
    salt = json.loads(state)["checkpoint"]["latest"]["secrets_providers"]["state"]["salt"].encode()
    certificate = (nodes_of(first, "train")[1] / "agent/identity.pem").read_text()

    seen = kill_until_done(first, ["state", "rotate", "-y"], url, 1, seed, {"SKYIAC_NEW_PASSPHRASE": NEW})

    assert any(status.next_key for status in seen)
    after = files_in(url)
    assert [key for key, content in after.items() if salt in content or b"canary" in content] == []
    encrypted = tuple(f".skyiac/{folder}/" for folder in ("keys", "files", "file-sets", "queue-parts"))
    assert [key for key in after if key.startswith(encrypted) and key in before] == []
    assert {key for key in before if key.endswith(".history.json")} <= after.keys()
    assert (nodes_of(first, "train")[1] / "agent/identity.pem").read_text() != certificate
    for command in (["preview", "t.yaml", "--take-over"], ["up", "gone.yaml", "-y", "--take-over"]):
        assert second.json(*command, code=1)["error"]["code"] == "wrong-passphrase"

    first = with_passphrase(first, NEW)
    assert first.changes("t.yaml", *secret()) == []
    assert first("logs", "train", 1, "--no-follow", code=None).out.count("attempt") == 2
    _check_recovery(first)


def _check_recovery(user):
    """The uploads and the queue come back from the store alone."""
    user("exec", "train", "-d", "--after", 1, "--", "echo queued")
    user("watch", "--once")
    user.write("code/word", "edited")
    for node in nodes_of(user, "train"):
        lose(node)
    (user.cwd / "gate").touch()
    eventually(lambda: user("watch", "--once", code=None).code == 0 and nodes_of(user, "train"), timeout=180)
    assert "attempt uploaded 6" in user("logs", "train", 1).out
    assert user("logs", "train", 2).out == "queued\n"


def check_move(first, second, old, new, first_delay, seed=0):
    fill(first)
    second("queue", "train")
    stale = second.but(cwd=second.cwd.parent / "stale", home=second.home.with_name("stale"))
    stale.write(".skyiac.yaml", {"state": {"backend": old}})
    stale.write("gone.yaml", local_task("gone"))

    seen = kill_until_done(first, ["state", "move", new, "-y"], old, first_delay, seed)

    assert any(status.work for status in seen)
    assert [key for key in files_in(old) if not key.startswith((".skyiac/controller/", ".skyiac/locks/"))] == [
        ".pulumi/meta.yaml",
        ".skyiac/backend/status.json",
    ]
    for command in (["status"], ["up", "gone.yaml", "-y"], ["queue", "train"], ["cost"], ["volumes", "ls"]):
        error = stale.json(*command, code=1)["error"]
        assert (error["code"], new in error["hint"]) == ("backend-moved", True)

    first.write(".skyiac.yaml", {"state": {"backend": new}})
    assert (first.changes("t.yaml", *secret()), list(second.volumes())) == ([], ["data"])
    assert "another backend" not in second("status").err
    assert second("logs", "gone", 1).out == "ended\n"
    assert ("gone", "ENDED") in [(each["name"], each["status"]) for each in second.json("cost")["clusters"]]
    assert second("logs", "train", 1, "--no-follow", code=None).out.count("attempt") == 2
    _check_recovery(first)
