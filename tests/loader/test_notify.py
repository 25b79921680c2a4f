from pathlib import Path

import pytest

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.overrides import Overrides
from skyiac.compiler.source import Source, without_credentials
from skyiac.loader.config import explain_config
from skyiac.loader.layers import flag_layers, without_webhook
from skyiac.loader.planning import plan_cluster, require_secrets
from skyiac.loader.tasks import load

URL = "SKYIAC_NOTIFY_URL"
TOKEN = "q7Zunguessable4x"
TASK = "resources: {infra: local}\nrun: echo\n"


def notify(name, **keys):
    return f"job: {{notify: {({'url': f'https://h.test/{name}'} if name else {}) | keys}}}\n"


def resolved(**overrides):
    loaded = load("t.yaml", Overrides(**overrides))
    own = loaded.tasks[0].job.notify
    assert URL not in loaded.tasks[0].secrets
    return own and (own.events, loaded.secrets[URL] and loaded.secrets[URL].rpartition("/")[2])


def test_each_source_of_the_url_goes_over_the_last(write, monkeypatch):
    monkeypatch.setenv(URL, "https://h.test/environment")
    write("t.yaml", TASK)
    assert resolved() is None
    write("user", notify(None, events=["failed"]))
    assert resolved() == (("failed",), "environment")
    write(".skyiac.yaml", notify("project"))
    assert resolved() == (("failed",), "project")
    write("t.yaml", TASK + notify("task"))
    assert resolved() == (("failed",), "task")
    flag = ("job.notify.url=https://h.test/flag",)
    assert resolved(config=flag) == (("failed",), "flag")
    assert resolved(config=flag, secrets={URL: "https://h.test/secret"}) == (("failed",), "secret")
    write("t.yaml", TASK + notify(None, events=[]))
    assert resolved(secrets={URL: "https://h.test/secret"}) is None


@pytest.mark.parametrize("flag", ["secrets", "envs"])
def test_the_secret_alone_turns_it_on(write, flag):
    write("t.yaml", TASK)
    assert resolved(**{flag: {URL: "https://h.test/given"}}) == (("succeeded", "failed"), "given")


def test_a_missing_url_is_an_error_at_the_key_that_needs_it(write):
    write("user", "\n\n" + notify(None, events=["failed"]))
    write("t.yaml", TASK)
    with pytest.raises(InvalidInputError) as error:
        require_secrets(load("t.yaml"))
    ((code, file, line),) = [(each.code, Path(each.span.file).name, each.span.line) for each in error.value.diagnostics]
    assert (code, file, line) == ("unset-secret", "config.yaml", 2)
    require_secrets(load("t.yaml"), stored=[URL])


def test_a_pipeline_has_one_url(write):
    write("t.yaml", f"name: p\n---\n{TASK}{notify('a')}---\n{TASK}{notify('b')}")
    with pytest.raises(InvalidInputError, match="share one webhook"):
        load("t.yaml")


@pytest.mark.parametrize(
    "text",
    [
        f"job:\n  notify: https://h.test/{TOKEN}",
        f"job:\n  notify:\n    url: h.test/{TOKEN}",
        f"job:\n  notify:\n    url: >-\n      h.test/{TOKEN}",
        f"job:\n  notify:\n    uri: https://h.test/{TOKEN}",
        f"job:\n  notifications:\n    url: https://h.test/{TOKEN}",
        f"job:\n  notify: {{url:https://h.test/{TOKEN}}}",
        f"job:\n  notify: [https://h.test/{TOKEN}]",
        f"job: {{notify: {{url: 'https://h.test/{TOKEN}', events: [done]}}}}",
        f"job: {{notify: {{url: 'https://h.test/{TOKEN}'",
        f"notify:\n  url: https://h.test/{TOKEN}",
        f"x: &hook https://h.test/{TOKEN}\njob: {{notify: {{url: *hook}}}}",
    ],
)
@pytest.mark.parametrize("file", ["t.yaml", "user"])
def test_no_mistake_shows_the_url(write, file, text):
    write("t.yaml", TASK)
    write(file, text)
    with pytest.raises(InvalidInputError) as error:
        load("t.yaml")
    for found in error.value.diagnostics:
        source = found.span.source
        assert TOKEN not in f"{found.to_json()} {[source.shown_line(n + 1) for n in range(len(source.lines))]}"


def test_the_events_stay_readable():
    line = f"  notify: {{url: https://h.test/{TOKEN}, events: [failed]}}"
    assert Source("t", f"job:\n{line}").shown_line(2) == f"  notify: {{url: {'*' * 31}, events: [failed]}}"


@pytest.mark.parametrize(
    "setting",
    [f"job.notify.url=https://h.test/{TOKEN}", f"job={{notify: {{url: 'https://h.test/{TOKEN}', events: [failed]}}}}"],
)
def test_a_flag_is_shown_and_stored_without_the_url(write, setting):
    assert TOKEN not in without_credentials(setting)
    assert ("job.notify.url", "***") in [each[:2] for each in explain_config(Path(), [setting], Diagnostics())]
    (layer,) = flag_layers([without_webhook(setting)], Path(), Diagnostics())
    assert layer.node.data() == {"job": {"notify": {"events": ["failed"]} if "events" in setting else {}}}


def test_the_plan_has_them_apart_from_the_job(write):
    write("t.yaml", TASK)
    plain = plan_cluster(load("t.yaml"), "t", Path.cwd(), volumes={}).plan
    hooks = "config: {hooks: [{run: a, events: [preemption], timeout: 60}]}\n"
    autostop = TASK.replace("local", "local, autostop: {hook: b, hook_timeout: 5}")
    write("t.yaml", f"{autostop}{hooks}{notify(TOKEN)}event_callback: c")
    compiled = plan_cluster(load("t.yaml", Overrides(idle_minutes=3)), "t", Path.cwd(), volumes={})
    plan = compiled.plan.to_json()
    assert compiled.plan.jobs == plain.jobs
    assert plan["notifications"] == [{"notify": ["succeeded", "failed"], "event_callback": "c"}]
    assert plan["hooks"] == [
        {"run": "a", "events": ["preemption"], "timeout": 60},
        {"run": "b", "events": ["stop"], "timeout": 5},
    ]
    assert TOKEN not in compiled.plan.canonical()
    assert {each.code for each in compiled.diagnostics} == {"autostop", "hook-timeout"}
