"""What two people who share a backend can do, whatever the backend is."""

import json
import socket

from tests.support.cli import local_task


def two_users(skyiac, backend, **env):
    skyiac.write(".skyiac.yaml", {"state": {"backend": backend}})
    env["PULUMI_CONFIG_PASSPHRASE"] = "shared"
    return [skyiac.but(home=skyiac.home / name, env=env | {"LOGNAME": name}) for name in ("first", "second")]


def check_sharing(first, second):
    first("up", first.write("t.yaml", local_task("shared", run="echo hello")), "-y")

    guessing = second.but(home=second.home / "guessing", env=second.env | {"PULUMI_CONFIG_PASSPHRASE": "a guess"})
    for command in (["queue", "shared"], ["preview", "t.yaml", "--take-over"]):
        assert guessing.json(*command, code=1)["error"]["code"] == "wrong-passphrase"
    assert second.clusters()["shared"]["status"] == "UP"
    assert second("logs", "shared").out == "hello\n"
    assert "last applied by first@" in second("up", "t.yaml", "-y", code=1).err
    assert "is left" in second("down", "*", "-y").err

    elsewhere = first.but(cwd=first.home)
    assert "still holds clusters" in elsewhere("status").err
    assert "run this from a directory whose config selects" in elsewhere("queue", "shared", code=1).err

    second("up", "t.yaml", "-y", "--take-over")
    assert list(first.jobs("shared")) == [1]
    first("down", "shared", "-y")
    assert (second.clusters("--refresh"), first.node_directories()) == ({}, [])
    assert [(each["name"], each["status"]) for each in second.json("cost")["clusters"]] == [("shared", "ENDED")]
    assert [(job["cluster"], job["user"], job["status"]) for job in second.json("jobs")] == [
        ("shared", "first", "SUCCEEDED")
    ]
    assert second("logs", "shared", 1).out == "hello\n"
    assert [(each["user"], each["command"], each["result"]) for each in second.json("history", "shared")] == [
        ("first", "up", "succeeded"),
        ("second", "up", "succeeded"),
        ("first", "down", "succeeded"),
    ]


def check_locks(user, write_lock, *, is_shared=True):
    """`write_lock(stack, text)` leaves what an engine that was killed would."""
    user("up", user.write("t.yaml", local_task("locked")), "-y")
    user.write("t.yaml", local_task("locked", run="true"))
    holder = {"pid": 2**22 + 1, "username": "ci", "hostname": "runner-7", "timestamp": "2030-01-02T03:04:05Z"}
    write_lock("locked", json.dumps(holder))

    assert f"ci@runner-7 (pid {holder['pid']}) since 2030-01-02T03:04:05Z" in user("up", "t.yaml", "-y", code=1).err
    user("unlock", "locked")
    user("up", "t.yaml", "-y")

    write_lock("locked", json.dumps(holder | {"hostname": socket.gethostname()}))
    if is_shared:  # Another machine may have this one's name.
        assert "is locked by ci@" in user("down", "locked", "-y", code=1).err
        user("unlock", "locked")
    user("down", "locked", "-y")
    assert user.clusters() == {}
    assert [(each["command"], each["result"]) for each in user.json("history")][1:4] == [
        ("up", "failed"),
        ("unlock", "succeeded"),
        ("up", "succeeded"),
    ]


def check_limits(first, second):
    """Four `up` processes of two users race for two places, of which each user may take one."""
    first.write("limits/.skyiac.yaml", {"policy": {"total": {"clusters": 2}, "per_user": {"clusters": 1}}})
    files = [first.write(f"limits/c{number}.yaml", local_task(f"c{number}")) for number in range(4)]
    processes = [user.start("up", file, "-y") for user, file in zip([first, second] * 2, files, strict=True)]
    errors = [process.communicate()[1] for process in processes]
    codes = [process.returncode for process in processes]
    assert (sorted(codes[::2]), sorted(codes[1::2])) == ([0, 1], [0, 1]), errors
    assert all("policy.per_user.clusters for " in error for error, code in zip(errors, codes, strict=True) if code)
    assert sorted(first.clusters("--refresh")) == [f"c{number}" for number in range(4) if not codes[number]]

    third = first.but(env=first.env | {"LOGNAME": "third"})
    assert "policy.total.clusters allows 2" in third("up", files[codes.index(1)], "-y", code=1).err
    for user in (first, second):
        user("down", "*", "-y")
