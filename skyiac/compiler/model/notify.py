"""`job.notify`, in a task and in config. No message about it quotes its URL."""

import re
from typing import Annotated

from skyiac.compiler.model.base import BadSecretError, Model, Parsed, Shorthand
from skyiac.compiler.model.scopes import project_key
from skyiac.compiler.model.values import choice
from skyiac.compiler.webhooks import DEFAULT_EVENTS, EVENTS, NOTIFY_URL, URL_HINT, is_url


def _parse_url(value: object) -> str:
    if isinstance(value, str) and is_url(value.strip()):
        return value.strip()
    if isinstance(value, str) and re.match(r"\$[\w{]", value):
        raise BadSecretError("takes no variable", f"leave it out, and set {NOTIFY_URL} or pass it with `--secret`")
    raise BadSecretError("must be an http or https URL", URL_HINT)


def _require_map(value: object) -> object:
    if not isinstance(value, dict) or any("/" in key for key in value):
        hint = "write `{url: ..., events: [failed]}`, with a space after each colon; `events: []` turns it off"
        raise BadSecretError("must be a map with `url`, `events` or both", hint)
    return value


class Notify(Model):
    """A webhook that the cluster's agent tells of the job."""

    url: Annotated[str, Parsed(_parse_url, {"type": "string", "pattern": "^https?://"})] | None = project_key(
        f"The webhook, which is kept secret. By default the secret or environment variable `{NOTIFY_URL}`.", repr=False
    )
    events: tuple[Annotated[str, choice(EVENTS)], ...] = project_key(
        "What to tell of. `[]` turns notifications off.", DEFAULT_EVENTS
    )


NotifyMap = Annotated[Notify, Shorthand(_require_map, {"type": "null"})]
