from pathlib import Path

import pytest

from skyiac.client.jobs import JobSpec
from skyiac.compiler.diagnostics import Diagnostics
from skyiac.compiler.overrides import Overrides
from skyiac.deploy.clusters.plain_notify import with_plain_notify
from skyiac.loader.layers import file_layers
from skyiac.loader.tasks import load_data

URL = "SKYIAC_NOTIFY_URL"


def quickly(skyiac, config, secrets):
    skyiac.write(".skyiac.yaml", config)
    return with_plain_notify(JobSpec("true", secrets=secrets), file_layers(Path(), skyiac.cwd, Diagnostics()))


@pytest.mark.parametrize("secrets", [{}, {URL: "https://h.test/secret"}])
@pytest.mark.parametrize(
    "notify", [None, {}, {"events": []}, {"events": ["started"]}, {"url": "https://h.test/config"}]
)
def test_a_plain_command_gets_what_the_loader_would_give(skyiac, monkeypatch, notify, secrets):
    monkeypatch.setenv(URL, "https://h.test/environment")
    spec = quickly(skyiac, {} if notify is None else {"job": {"notify": notify}}, secrets)
    loaded = load_data({"run": "true"}, Overrides(secrets=secrets), cwd=skyiac.cwd, command="exec")
    own = loaded.tasks[0].job.notify
    assert (spec.notify, spec.secrets) == (own and own.events, loaded.secrets)


@pytest.mark.parametrize(
    "config",
    [
        {"job": {"notify": {"events": ["failed"]}}},
        {"job": {"notify": {"url": "https://h.test", "events": ["done"]}}},
        {"job": {"notify": {"url": "h.test"}}},
        {"job": {"notfy": {"url": "https://h.test"}}},
        {"job": {"notify": "https://h.test"}},
        {"notify": {"url": "https://h.test"}},
    ],
)
def test_anything_else_is_left_to_the_loader(skyiac, config):
    assert quickly(skyiac, config, {}) is None
