"""A job runs the files that it was submitted with, and no later submission destroys what it wrote."""

import subprocess

from tests.support.waiting import eventually

_HOLD = "echo started; until [ -e ~/released ]; do sleep 0.1; done; rm ~/released"


def _submit(skyiac, cluster, *arguments, **options):
    (job,) = skyiac("exec", cluster, "-d", "--format", "json", *arguments, **options).json["jobs"]
    return job


def _await_start(skyiac, cluster, job):
    eventually(lambda: "started\n" in skyiac("logs", cluster, job, "--no-follow", code=None).out)


def check_waiting_and_running_jobs_keep_their_own_files(skyiac, cluster):
    skyiac.write("edited/model.py", "print('first')")
    first = _submit(skyiac, cluster, "--workdir", "edited", "--cpus", "0", "--", f"{_HOLD}; python3 -m model")
    _await_start(skyiac, cluster, first)
    skyiac.write("edited/model.py", "print('later')")

    assert "has changed since it was sent" in skyiac("exec", cluster, "--", "true").err
    later = skyiac("exec", cluster, "--workdir", "edited", "--", "python3 -m model | tee output; touch ~/released")

    assert (later.out, skyiac("logs", cluster, first).out) == ("later\n", "started\nfirst\n")
    skyiac("cp", f"{cluster}:output", "fetched")
    assert (skyiac.cwd / "fetched").read_text() == "later\n"
    *_, own, same, other = (job["code"] for job in skyiac.jobs(cluster).values())
    assert own == same != other


def check_a_sync_keeps_what_a_job_wrote(skyiac, cluster):
    skyiac.write("synced/code", "")
    skyiac("exec", cluster, "--workdir", "synced", "--", "echo newer > last.pt")
    skyiac.write("synced/last.pt", "older\n")
    result = skyiac("exec", cluster, "--workdir", "synced", "--", "cat last.pt last.pt.conflict-1")
    assert (result.out, "last.pt.conflict-1" in result.err) == ("older\nnewer\n", True)
    (skyiac.cwd / "synced/last.pt").unlink()
    assert skyiac("exec", cluster, "--workdir", "synced", "--", "cat last.pt").out == "newer\n"


def check_a_job_knows_its_commit(skyiac, cluster):
    skyiac.write("repository/code", "")
    script = "git init -qb main; git add .; git -c user.name=a -c user.email=a@b commit -qm c; git rev-parse HEAD"
    commit = subprocess.check_output(["bash", "-ec", script], cwd=skyiac.cwd / "repository", text=True)
    ask = "if [ -x /usr/bin/git ]; then git rev-parse HEAD; else cat .git/refs/heads/main; fi"
    assert skyiac("exec", cluster, "--workdir", "repository", "--", ask).out == commit
    assert f"(git {commit[:7]})" in skyiac("queue", cluster, "--verbose").out


def check_cancelling_all_spares_other_users(skyiac, cluster):
    ann, bob = ({"LOGNAME": name} for name in ("ann", "bob"))
    theirs, own = (_submit(skyiac, cluster, "--cpus", "0", "--", "sleep 1000", env=user) for user in (ann, bob))
    assert skyiac.json("cancel", cluster, "--all", env=bob)["jobs"] == [own]
    assert skyiac.json("cancel", cluster, "--all", "--all-users", env=bob)["jobs"][0] == theirs
    ended = skyiac.json("wait", cluster, theirs, own, code=103)
    assert [job["details"] for job in ended] == ["cancelled by bob"] * 2
