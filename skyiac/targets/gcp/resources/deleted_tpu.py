"""Reads what a spot TPU wrote to Cloud Logging before it deleted itself."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from skyiac.compiler.plan import Plan
from skyiac.components.targets import StoredResource
from skyiac.errors import SkyiacError
from skyiac.targets.gcp.api.client import GoogleError, connect
from skyiac.targets.gcp.compile.tpu_halt import LOG_ID
from skyiac.tokens import AGENT, RECORD


def logged_by(head: str, plan: Plan, resources: Sequence[StoredResource], part: str) -> list[str]:
    """Return the lines of one part, if the TPU at the path `head` is gone.

    It raises if the log cannot be read, which must not pass for a TPU that left no report.
    """
    outputs = {each.type: each.outputs for each in resources}
    queue, made_at = outputs.get(AGENT, {}).get("database"), outputs.get(RECORD, {}).get("made_at")
    if not (queue and plan.idle_scripts and plan.idle_scripts.deletes_nodes):
        return []
    project = head.split("/")[1]
    condition = f'logName="projects/{project}/logs/{LOG_ID}" labels.queue="{queue}" labels.part="{part}"'
    if made_at:  # A search with no bound is slow. The day allows for this machine's clock.
        condition += f' timestamp>="{(datetime.fromisoformat(made_at) - timedelta(days=1)).isoformat()}"'
    with connect() as api:
        if (node := api.find("tpu_v2", head)) and node["state"] != "DELETING":
            return []
        try:
            entries = list(api.log_entries(project, condition))
        except GoogleError as error:
            message = f"its TPU is gone, and its log cannot be read (that takes roles/logging.viewer): {error.message}"
            raise SkyiacError(error.code, message, error.hint) from None
    return [line for each in entries for line in each.get("textPayload", "").splitlines()]
