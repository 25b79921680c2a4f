"""The typed readings of what a record stores as JSON and as words."""

from dataclasses import asdict

from skyiac.compiler.plan import AutostopPlan, IdleScripts, JobPlan, Mount
from skyiac.state.up_flags import UpFlags
from tests.support.lifecycle import plan, record


def test_flags_are_stored_as_the_words_of_format_1():
    words = ["--cluster b", "--workdir my --down", "--idle-minutes 0", "--rerun", "--no-use-spot", "--env A", "--env B"]
    words += ["--env-file a b.env", "--config gcp.project"]
    flags = UpFlags.from_words(words)

    assert (flags.workdir, flags.down, flags.rerun, flags.envs) == ("my --down", False, True, ("A", "B"))
    assert flags.sets_autostop
    assert flags.to_words() == words


def test_a_flag_is_dropped_only_if_the_next_up_gives_it_no_value():
    last = UpFlags(gpus="H100", cpus="4", envs=("A", "B"), rerun=True, down=True, idle_minutes="5")
    assert last.dropped_in(UpFlags(gpus="L4", envs=("B",))).to_words() == ["--cpus 4", "--env A"]


def test_the_summary_says_what_the_plan_does():
    stages = [plan(stage=index, mounts=[Mount(path="/d", volume=name)]) for index, name in enumerate("abc")]
    edits = {
        "autostop": AutostopPlan(idle_minutes=3, down=True, wait_for="none"),
        "idle_scripts": IdleScripts(mark="store", is_mark_lasting=True, halts_without_head=True),
        "jobs": (JobPlan(name="fit", envs={"A": "first"}), JobPlan(envs={"A": "second", "B": "b"})),
    }
    whole = stages[1].model_copy(update=edits).among(stages)

    summary = record(whole).summary

    assert (summary.infra, summary.hourly) == (whole.placement.infra, whole.cost.hourly)
    assert asdict(summary.autostop) == whole.autostop.to_json()
    assert (summary.stores_report, summary.report_outlives_head, summary.workers_autostop_alone) == (True, True, True)
    assert (str(summary.stage), summary.stage.name, summary.volumes_in_use) == ("stage 2 of 3", "fit", {"b", "c"})
    assert summary.envs == {"A": "first", "B": "b"}
