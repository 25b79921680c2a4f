"""Registers the stand-in, uses it, and prints what happened as JSON.

This runs in a process of its own, since the models of the file formats are built from the registry on import.
"""

import json
from pathlib import Path

from skyiac import targets
from skyiac.errors import SkyiacError
from skyiac.targets.spec import Lazy


def error_of(action, *arguments):
    try:
        action(*arguments)
    except SkyiacError as error:
        return [error.code, error.hint]
    return None


def main():
    targets.TARGETS["lambda"] = Lazy("tests.targets.stand_in:SPEC")  # The one line that a new target adds.
    targets.TARGET_NAMES = tuple(targets.TARGETS)

    from skyiac.loader.planning import plan_cluster, plan_volume
    from skyiac.loader.targets import require_account
    from skyiac.loader.tasks import load
    from skyiac.provider.registry import resource_type
    from skyiac.remote.node import Node

    task, volume = load("task.yaml"), load("volume.yaml")
    cluster = plan_cluster(task, "train", Path.cwd(), volumes={})
    result = {
        "plan": cluster.plan.to_json(),
        "diagnostics": [[each.code, each.message] for each in cluster.diagnostics if each.severity == "warning"],
        "volume": plan_volume(volume, volume.volume).plan.to_json(),
        "inline_volume": repr(task.tasks[0].volumes[0]),
        "errors": [
            error_of(require_account, "lambda", task.config),
            error_of(resource_type, "skyiac:lambda:Instance"),
            error_of(Node("lambda-tunnel", {}, "", "", "", "").connect),
        ],
    }
    print(json.dumps(result))


if __name__ == "__main__":
    main()
