"""A user's own Pulumi program, under the stock CLI."""

from textwrap import dedent


def start_program(user, project="lab"):
    """Gives a user in the directory of a new project, whose stack `dev` is selected."""
    (user.home / "state").mkdir(parents=True, exist_ok=True)
    user = user.but(cwd=user.cwd / project, env={"PULUMI_CONFIG_PASSPHRASE": "example", **user.env})
    user.write("Pulumi.yaml", {"name": project, "runtime": "python"})
    user.pulumi("stack", "init", "dev")
    return user


def apply(user, program, *flags, code=0):
    user.write("__main__.py", "import pulumi\nfrom skyiac.components import Cluster, Volume\n" + dedent(program))
    return user.pulumi("up", "--yes", *flags, code=code)


def check_seen_and_left_alone(user):
    """`user` has just started a program, and their config selects its backend."""
    program = """
        data = Volume("data", type="local-dir", infra="local")
        envs = {"WHERE": data.handle["path"], "HIDDEN": pulumi.Output.secret("canary")}
        Cluster("train", infra="local", volumes={"~/data": data}, envs=envs, run="echo trained")
    """
    apply(user, program, "--skip-preview")
    before = user.pulumi("stack", "export").out

    cluster = user.clusters("--refresh")["dev-train"]
    assert (cluster["status"], cluster["project"], cluster["num_nodes"]) == ("UP", "lab", 1)
    assert user("logs", "dev-train").out == "trained\n"
    assert user("ssh", "dev-train", "--", 'echo "$WHERE,$HIDDEN"').out == f"{user.home}/volumes/dev-data/data,\n"
    spends = user.json("cost")
    assert [(each["name"], each["status"]) for each in spends["clusters"] + spends["volumes"]] == [
        ("dev-train", "LIVE"),
        ("dev-data", "LIVE"),
    ]
    assert user.json("status", "--orphans")["orphans"] == []
    without_engine = {"SKYIAC_PULUMI": "/bin/false"}
    assert [job["status"] for job in user.json("queue", "dev-train", env=without_engine)] == ["SUCCEEDED"]
    for command in (("exec", "dev-train", "--", "true"), ("wait", "dev-train"), ("cancel", "dev-train", "1")):
        user(*command, env=without_engine)

    task = user.write("task.yaml", {"name": "dev-train", "resources": {"infra": "local"}})
    for command in (("down", "dev-train"), ("stop", "dev-train"), ("up", task), ("volumes", "delete", "dev-data")):
        assert "run `pulumi up --stack dev`" in user(*command, "-y", code=1).err
    user("down", "*", "-y")
    user("watch", "--once")
    assert user.pulumi("stack", "export").out == before
