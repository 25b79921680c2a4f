"""`state move` between directories. `tests/rig/local/test_maintenance_on_s3.py` has buckets."""

import pytest

from skyiac.deploy.maintenance import move
from skyiac.errors import SkyiacError
from skyiac.state import backend_status
from skyiac.state.backend import Backend
from skyiac.state.context import OperationContext
from skyiac.state.objects import DirectoryStore
from skyiac.state.store import Store
from tests.support.cli import local_task
from tests.support.maintenance import check_move, files_in
from tests.support.team import two_users

STACK = '{"version": 3, "checkpoint": {"stack": "organization/%s"}\n}'


@pytest.fixture
def old(tmp_path, skyiac):
    """A backend with an empty stack, a record, a user's own stack and a file that is not skyiac's."""
    files = {".pulumi/meta.yaml": "version: 1\n", ".skyiac/records/a.jobs": "jobs", ".skyiac/notes/mine": "mine"}
    files |= {f".pulumi/stacks/{name}.json": STACK % name for name in ("skyiac/a", "website/prod")}
    for name, text in files.items():
        skyiac.write(f"../old/{name}", text)
    skyiac.write(".skyiac.yaml", {"state": {"backend": f"file://{tmp_path / 'old'}"}})
    return f"file://{tmp_path / 'old'}"


def test_what_is_not_skyiacs_stays_and_the_rest_can_move_back(skyiac, old, tmp_path):
    before = files_in(old)

    result = skyiac.json("state", "move", "../new", "-y")

    assert (result["backend"], result["left"]) == (f"file://{tmp_path / 'new'}", ["website/prod"])
    assert before.keys() - files_in(old).keys() == {".pulumi/stacks/skyiac/a.json", ".skyiac/records/a.jobs"}
    assert skyiac.json("state", "move", "../new", "-y") == result
    assert skyiac.json("state", "move", "../third", "-y", code=1)["error"]["code"] == "backend-moved"

    skyiac.write(".skyiac.yaml", {"state": {"backend": result["backend"]}})
    skyiac("state", "move", old, "-y")
    assert before.items() <= files_in(old).items()
    assert backend_status.read(Backend(old)) == backend_status.Status()


@pytest.mark.parametrize(
    ("destination", "code"),
    [
        (["../old"], "same-backend"),
        (["../link"], "backend-in-use"),
        (["../new", "--store", "../old/.skyiac"], "backend-in-use"),
        (["../used"], "backend-in-use"),
        (["../legacy"], "unknown-state-format"),
        (["postgres://user:password@localhost/db"], "unsupported-backend"),
        ([""], "usage"),
    ],
)
def test_a_destination_that_cannot_take_it_is_refused(skyiac, old, tmp_path, destination, code):
    (tmp_path / "link").symlink_to("old")
    skyiac.write("../used/.pulumi/stacks/skyiac/b.json", STACK % "skyiac/b")
    skyiac.write("../legacy/.pulumi/stacks/dev.json", "{}")
    before = files_in(old)

    result = skyiac("state", "move", *destination, "-y", "--format", "json", code=None)

    assert (result.json["error"]["code"], "password" in result.text, files_in(old)) == (code, False, before)


def test_a_copy_that_differs_moves_nothing(old, tmp_path, monkeypatch):
    def truncating(self, key, content, put=DirectoryStore.put):
        content.truncate(2) if key.startswith("records/") else None
        put(self, key, content)

    store, new, before = Store(Backend(old), OperationContext()), Backend(f"file://{tmp_path / 'new'}"), files_in(old)
    with monkeypatch.context() as patched:
        patched.setattr(DirectoryStore, "put", truncating)
        with pytest.raises(SkyiacError, match=r"records/a\.jobs differs"):
            move.move(store, new, lambda _: None)

    assert before.items() <= files_in(old).items()
    store.require_changeable()
    with pytest.raises(SkyiacError, match="is moving"):
        Store(new, OperationContext()).require_changeable()

    (tmp_path / "old/.pulumi/stacks/skyiac/a.json").unlink()
    assert move.move(store, new, lambda _: None).stacks == ()
    assert files_in(new.url)[".skyiac/records/a.jobs"] == b"jobs"


@pytest.mark.full
def test_a_move_converges_after_kills(skyiac, tmp_path):
    old, new = (f"file://{tmp_path / name}" for name in ("old", "new"))
    check_move(*two_users(skyiac, old), old, new, first_delay=0.01)


@pytest.mark.full
def test_a_users_own_clusters_stay_theirs_when_they_leave_the_default_backend(skyiac, tmp_path):
    skyiac("up", skyiac.write("t.yaml", local_task("c")), "-y")

    result = skyiac.json("state", "move", tmp_path / "team", "-y")

    assert str(skyiac.home / "passphrase") in result["next_steps"][1]
    skyiac.write(".skyiac.yaml", {"state": {"backend": result["backend"]}})
    skyiac("up", skyiac.write("t.yaml", local_task("c", run="true")), "-y")
    skyiac("down", "*", "-y")
    assert skyiac.clusters() == {}
