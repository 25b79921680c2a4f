"""A team's month: two people, git, the starter workflow's own steps, and a backend on a real S3 server.

After every event, either the stacks are as the main branch says, or a run is red or waits for approval.
"""

import pytest
import yaml

from tests.rig.local.seaweed import running_s3
from tests.support.cli import local_task, local_volume
from tests.support.forges.base import git
from tests.support.forges.github import GitHub


class Team:
    def __init__(self, skyiac, forge, s3):
        self.forge, self.s3, self._skyiac = forge, s3, skyiac
        self.clones = {name: forge.clone(name) for name in ("ann", "bob")}
        self.use_passphrase("first")

    def use_passphrase(self, passphrase):
        self.passphrase = shared = {"PULUMI_CONFIG_PASSPHRASE": passphrase, "SKYIAC_SECRETS": "HF_TOKEN=canary"}
        self.forge.secrets = {"skyiac-preview": self.s3.read_only | shared, "skyiac-apply": self.s3.env | shared}

    def person(self, name):
        env = self.s3.env | self.passphrase | {"LOGNAME": name}
        return self._skyiac.but(cwd=self.clones[name], home=self._skyiac.home / name, env=env)

    def propose(self, name, files, *, passes=True):
        """Each file is its content, a function that edits that in place, or None to delete it."""
        person = self.person(name)
        self.forge.pull(person.cwd)
        for path, change in files.items():
            if change is None:
                (person.cwd / path).unlink()
            elif callable(change):
                change(content := yaml.safe_load((person.cwd / path).read_text()))
                person.write(path, content)
            else:
                person.write(path, change)
        request = self.forge.open(person.cwd)
        assert request.review.is_green == passes, request.review.log
        return request

    def merge(self, request, actor):
        run = self.forge.merge(request, actor)
        self.forge.pull(self.clones[actor])
        return run

    def land(self, name, files):
        """A change that needs nothing but its merge."""
        self.agrees(self.merge(request := self.propose(name, files), name))
        return request

    def agrees(self, run):
        """`ci apply` compares main with the stacks at its end, so a quiet run says that they agree."""
        assert (run.is_green, run.is_waiting) == (True, False), run.log

    def output(self, environment):
        return self.person("ann")("logs", "train", "--environment", environment).out


@pytest.fixture
def team(skyiac, tmp_path_factory):
    with running_s3(tmp_path_factory.mktemp("s3")) as s3:
        endpoint = {name: value for name, value in s3.env.items() if "KEY" not in name}
        with GitHub(tmp_path_factory.mktemp("forge"), {}, endpoint) as forge:
            made = Team(skyiac, forge, s3)
            yield made
            made.person("ann")("down", "dev--*", "prod--*", "-y", "--reason", "the test is over", code=None)


def set_key(*path, value):
    def change(content):
        for key in path[:-1]:
            content = content.setdefault(key, {})
        content[path[-1]] = value

    return change


@pytest.mark.full
@pytest.mark.timeout(2400)
def test_a_teams_month(team):
    forge, ann, config, train = team.forge, team.person("ann"), ".skyiac.yaml", "infra/train.yaml"
    settings = {"project": "research", "state": {"backend": team.s3.backend("first")}}
    environments = {"dev": {}, "prod": {"exclude": ["scratch.yaml"]}}
    ann.write(config, settings | {"policy": {"require_saved_plan": True}, "environments": environments})
    git(ann.cwd, "add", "--all")
    git(ann.cwd, "commit", "--quiet", "--message", "Start")
    git(ann.cwd, "push", "--quiet", "origin", "HEAD:main")
    task = local_task("train", envs={"MODEL": "v1"}, volumes={"~/out": "results"}, run="echo $MODEL")
    task["secrets"] = {"HF_TOKEN": None}
    first = {"infra/results.yaml": local_volume("results"), "infra/scratch.yaml": local_task("scratch", run="true")}
    team.land("ann", first | {train: task})

    # A change is promoted from dev to prod.
    team.land("bob", {config: set_key("environments", "dev", "tasks", value={"train": {"envs": {"MODEL": "v2"}}})})
    assert (team.output("dev"), team.output("prod")) == ("v2\n", "v1\n")
    promotion = {config: set_key("environments", "dev", value={}), train: set_key("envs", "MODEL", value="v2")}
    assert "| dev | No changes" in team.land("bob", promotion).comments[0]["body"]
    assert team.output("prod") == "v2\n"

    # Two pull requests race on one stack. The second plan is stale, and its successor is approved.
    one = team.propose("ann", {train: set_key("run", value="echo $MODEL again")})
    other = team.propose("bob", {train: set_key("envs", "MODEL", value="v3")})
    team.agrees(team.merge(one, "ann"))
    run = team.merge(other, "bob")
    assert (run.is_waiting, "is stale" in other.said, team.output("prod")) == (True, True, "v2 again\n")
    team.agrees(forge.approve(run))
    assert team.output("prod") == "v3 again\n"

    # A file is deleted. While that waits for approval, and the night says so, another change gets through.
    deletion = team.merge(team.propose("bob", {"infra/scratch.yaml": None}), "bob")
    assert (deletion.is_waiting, forge.night().is_green) == (True, False)
    rename = {"infra/results.yaml": local_volume("outputs", renamed_from="results")}
    renamed = team.propose("ann", rename | {train: set_key("volumes", "~/out", value="outputs")})
    assert team.merge(renamed, "ann").is_waiting
    assert sorted(ann.volumes()) == ["dev--outputs", "prod--outputs"]
    team.agrees(forge.approve(deletion))

    # The rename is reverted.
    git(ann.cwd, "revert", "--no-edit", "--mainline=1", renamed.merge_commit)
    team.agrees(team.merge(forge.open(ann.cwd), "ann"))
    assert sorted(ann.volumes()) == ["dev--results", "prod--results"]

    # A policy is checked against what exists, and then binds the next pull request.
    most = {"properties": {"placement": {"properties": {"num_nodes": {"maximum": 0}}}}}
    policy = {config: set_key("policy", "schema", value="policy.schema.json")}
    team.propose("ann", policy | {"policy.schema.json": str(most).replace("'", '"')}, passes=False)
    team.land("ann", policy | {"policy.schema.json": str(most).replace("'", '"').replace("0", "1")})
    evasion = {config: set_key("policy", "schema", value=[]), train: set_key("num_nodes", value=2)}
    assert "policy of the base branch" in team.propose("bob", evasion, passes=False).said

    # A job fails. Its run is red, and the next pull request does not carry it.
    failing = team.propose("bob", {config: set_key("environments", "dev", "tasks", value={"*": {"setup": "exit 3"}})})
    assert (team.merge(failing, "bob").is_green, "**FAILED_SETUP**" in failing.said) == (False, True)
    assert "| dev | No changes" in team.land("ann", {"README.md": "Research"}).said

    # A change by hand needs a reason, and the night reports it until main is applied again.
    by_hand = ("up", train, "--env", "MODEL=hotfix", "--environment", "prod", "-y")
    assert ann.json(*by_hand, code=1)["error"]["code"] == "needs-reason"
    ann(*by_hand, "--reason", "v3 diverges")
    assert "prod--train" in (night := forge.night()).log
    assert not night.is_green
    team.agrees(forge.approve(forge.dispatch()))

    # Bob leaves, and the keys are rotated under a running job.
    bob = team.person("bob")
    (job,) = bob.json("exec", "prod--train", "-d", "tail -f /dev/null")["jobs"]
    ann("state", "rotate", "-y", env={"SKYIAC_NEW_PASSPHRASE": "second"})
    team.use_passphrase("second")
    ann = team.person("ann")
    assert bob.json("preview", train, "--environment", "prod", code=1)["error"]["code"] == "wrong-passphrase"

    # The backend moves. A pull request can point at the new one only once the stacks are there.
    pointer = {config: set_key("state", "backend", value=team.s3.backend("second"))}
    assert "skyiac state move" in team.propose("ann", pointer, passes=False).said
    ann("state", "move", team.s3.backend("second"), "-y")
    assert (forge.night().is_green, ann.json("status", "--refresh", code=1)["error"]["code"]) == (
        False,
        "backend-moved",
    )
    team.land("ann", pointer)

    assert forge.night().is_green
    assert ann.jobs("prod--train")[job]["status"] == "RUNNING"
    history = ann.json("history", "train", "--environment", "prod")
    assert {each["user"] for each in history} == {"ann", "bob"}
    assert [each["reason"] for each in history if each["command"] == "up" and not each["plan"]] == ["v3 diverges"]
    assert ann.json("history", "dev--scratch")[-1]["changes"][0]["op"] == "delete"
    assert {"state rotate", "state move"} <= {each["command"] for each in ann.json("history")}
