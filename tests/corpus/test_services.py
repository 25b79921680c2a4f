"""The public files that have `service`."""

import json
import os
from pathlib import Path

import pytest

from skyiac.client.authority import self_signed
from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.overrides import Overrides
from skyiac.loader.tasks import load
from tests.support.service_plans import Services

CORPUS = Path(os.environ["SKYIAC_CORPUS"])
VERDICTS = [json.loads(line) for line in (CORPUS / "verdicts.jsonl").read_text().splitlines()]


@pytest.mark.parametrize(
    ("infra", "cannot_run"), [("k8s", []), pytest.param("gcp", ["no GCP machine has A10:1"], marks=pytest.mark.full)]
)
def test_every_service_compiles(tmp_path, infra, cannot_run):
    (pair := tmp_path / "pair.pem").write_text("".join(self_signed("service.test")))
    services, compiled, refused = Services(tmp_path), [], {}
    for verdict in (each for each in VERDICTS if each["ok"] and each["kind"] == "service"):
        values = verdict["dummy_values"] | dict.fromkeys(("TLS_KEYFILE_ENV_VAR", "TLS_CERTFILE_ENV_VAR"), str(pair))
        overrides = Overrides(
            infra=infra,
            config=("kubernetes.autoscaler=gke",),  # So that any accelerator can be had.
            envs={name: values.get(name, "value") for name in verdict["null_envs"]},
            secrets={name: values.get(name, "value") for name in verdict["null_secrets"]},
        )
        try:
            if not (loaded := load(verdict["file"], overrides, cwd=CORPUS)).tasks[0].pool:
                compiled.append(services.compile(loaded))
        except InvalidInputError as error:
            refused[verdict["file"]] = error.message
    print(f"{len(compiled)} services compile")
    assert list(refused.values()) == cannot_run, refused
    assert len(compiled) > 60
    assert all(each.service.templates[0].jobs[-1].run for each in compiled)
