"""Public task files against what SkyPilot 0.14.1 makes of them. `$SKYIAC_CORPUS` holds both; no script is run."""

import json
import os
from pathlib import Path

import pytest
import yaml
from jsonschema import Draft202012Validator

from skyiac.compiler.overrides import Overrides
from skyiac.compiler.schemas import file_schema
from skyiac.loader.validation import validate

CORPUS = Path(os.environ["SKYIAC_CORPUS"])
VERDICTS = [json.loads(line) for line in (CORPUS / "verdicts.jsonl").read_text().splitlines()]
SCHEMAS = {name: Draft202012Validator(file_schema(name)) for name in ("task", "volume")}

# Files that SkyPilot accepts in spite of a real fault, each with the fault.
FAULTY: dict[str, str] = {}
# Files that SkyPilot refuses only for a spelling that it has dropped, and that skyiac still takes.
OLDER_SPELLING = {"zpoint__skypilot/examples__resnet_app_storage_spot.yaml"}

each_file = pytest.mark.parametrize("expected", VERDICTS, ids=lambda verdict: verdict["file"])


def ours(expected):
    return next(validate([expected["file"]], Overrides(), cwd=CORPUS))


def facts(task):
    """The candidates' facts, in their order only where that means something."""
    keys = ("cloud", "region", "zone", "instance_type", "accelerators", "cpus", "use_spot", "disk_size", "ports")
    candidates = [
        json.dumps([*(candidate[key] for key in keys), (candidate["memory"] or "").replace(".0", "")])
        for candidate in task["candidates"]
    ]
    return task["name"], task["num_nodes"], task["ordered"], candidates if task["ordered"] else sorted(candidates)


@each_file
def test_validate_agrees_with_skypilot(expected):
    verdict, name = ours(expected), expected["file"]
    assert verdict.is_ok() == ((expected["ok"] and name not in FAULTY) or name in OLDER_SPELLING)
    assert verdict.kind == expected["kind"]
    if expected["ok"] and verdict.is_ok():
        assert list(map(facts, verdict.tasks)) == list(map(facts, expected["tasks"]))
        assert [(list(task["envs"]), task["secrets"]) for task in verdict.tasks] == [
            (sorted(task["env_names"]), sorted(task["secret_names"])) for task in expected["tasks"]
        ]


@each_file
def test_the_schema_agrees_with_the_models(expected):
    """On the file as it is, and with each of its top-level and `resources` keys misspelt in turn."""
    schema = SCHEMAS["volume" if expected["kind"] == "volume" else "task"]
    for document in filter(None, yaml.load_all((CORPUS / expected["file"]).read_bytes(), yaml.CSafeLoader)):
        # What the corpus has wrong are rules across keys, which no schema holds.
        assert [error.message for error in schema.iter_errors(document)] == []
        resources = document.get("resources") or {}
        assert not any(schema.is_valid({f"{key}x": value}) for key, value in document.items())
        assert not any(schema.is_valid({"resources": {f"{key}x": value}}) for key, value in resources.items())
