"""The config's `job.notify` for a plain `exec` command, read without the models. See `plain_job`."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

from skyiac.client.jobs import JobSpec
from skyiac.compiler.front.layers import Layer
from skyiac.compiler.merge import merge
from skyiac.compiler.tree import Node
from skyiac.compiler.webhooks import DEFAULT_EVENTS, EVENTS, NOTIFY_URL, is_url


def with_plain_notify(spec: JobSpec, layers: Sequence[Layer]) -> JobSpec | None:
    """Returns the job with its notifications. None unless all is well formed: the loader says what is not."""
    sections = [section for layer in layers if (section := layer.node.get("job"))]
    if any(layer.node.get("notify") for layer in layers) or not all(map(_is_plain, sections)):
        return None
    if not sections and NOTIFY_URL not in spec.secrets:
        return spec
    notify = reduce(merge, (section.at("notify") for section in sections), Node({})).data()
    events = tuple(notify.get("events", DEFAULT_EVENTS))
    url = spec.secrets.get(NOTIFY_URL) or notify.get("url") or os.environ.get(NOTIFY_URL, "")
    secrets = {name: value for name, value in spec.secrets.items() if name != NOTIFY_URL}
    if not events:
        return replace(spec, secrets=secrets)
    return replace(spec, notify=events, secrets=secrets | {NOTIFY_URL: url}) if is_url(url) else None


def _is_plain(section: Node) -> bool:
    notify = section.at("notify").data()
    if section.entries.keys() != {"notify"} or not isinstance(notify, dict) or notify.keys() - {"url", "events"}:
        return False
    events = notify.get("events", [])
    has_plain_url = "url" not in notify or is_url(str(notify["url"]))
    return has_plain_url and isinstance(events, list) and all(event in EVENTS for event in events)
