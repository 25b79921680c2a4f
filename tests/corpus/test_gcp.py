"""The rate card against its reference, and public task files against Google's provider."""

import json
import os
import re
from dataclasses import replace
from math import isclose
from pathlib import Path

import pytest
import yaml

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.overrides import Overrides
from skyiac.loader.tasks import load
from skyiac.targets.gcp.compile.layout import ClusterLayout
from skyiac.targets.gcp.discover.catalog import SHIPPED, card_from
from tests.rig.gcp.oracle import Oracle
from tests.rig.gcp.stand_in import running_stand_in
from tests.support.gcp import card, compile_loaded
from tests.support.groups import compile_group

CORPUS = Path(os.environ["SKYIAC_CORPUS"])
CATALOG = Path(os.environ.get("SKYIAC_CATALOG") or CORPUS.with_name("catalog"))
VERDICTS = [json.loads(line) for line in (CORPUS / "verdicts.jsonl").read_text().splitlines()]
CANNOT_RUN_THERE = (
    "no GCP machine|is not a GCP image|a region that has an `image_id`|retired TPU nodes|a GCS bucket's name"
    "|store `oci`|there is no volume|volume cannot live on|need different"
    "|secret .* cannot be used here"
)


def test_the_card_is_within_a_tenth_of_a_percent_of_the_reference():
    reference = yaml.load((CATALOG / "gcosts/pricing.yml").read_text(), yaml.CSafeLoader)["compute"]
    compared = 0
    for shape in (each for each in card().shapes if each.name in reference["instance"]):
        for region, cost in reference["instance"][shape.name]["cost"].items():
            for spot, key in ((False, "hour"), (True, "hour_spot")):
                assert isclose(shape.rate.hourly(region, spot=spot) or 0, cost.get(key, 0), rel_tol=0.0011), shape.name
                compared += 1
    for name, kind in (("hdd", "pd-standard"), ("balanced", "pd-balanced"), ("ssd", "pd-ssd"), ("local", "local-ssd")):
        listed = {region: cost["month"] for region, cost in reference["storage"][name]["cost"].items()}
        assert card().storage[kind] == pytest.approx(
            {region: listed[region] for region in card().storage[kind]}, rel=1e-5
        )
    assert compared > 25_000


def test_the_card_is_what_the_script_makes_of_the_lists(tmp_path):
    for path in ("gcosts/pricing.yml", "gcosts/machinetypezone.csv", "gcp/vms.csv"):
        (tmp_path / Path(path).name).symlink_to(CATALOG / path)
    assert card_from(str(tmp_path)) == SHIPPED.read_text()


def compiled_for_gcp(verdict):
    """The clusters of a file."""
    overrides = Overrides(
        infra="gcp",
        envs={name: verdict["dummy_values"].get(name, "value") for name in verdict["null_envs"]},
        secrets=dict.fromkeys(verdict["null_secrets"], "value"),
    )
    loaded = load(verdict["file"], overrides, cwd=CORPUS)
    assert (loaded.group is not None) == verdict["job_group"]
    if loaded.group:
        return list(compile_group(loaded, compile_loaded).values())
    return [] if loaded.volume else [compile_loaded(loaded)]


def shape_of(plan):
    """All that reaches Google, but the names and the number of workers."""
    layout = ClusterLayout.model_validate(plan.infrastructure)
    parts = layout.model_dump_json(include={"node", "network", "attachments", "labels"})
    return parts, plan.placement.zone, plan.placement.use_spot, plan.placement.num_nodes > 1


def without_buckets(result):
    """Many files use the same names."""
    return replace(result, plan=result.plan.model_copy(update={"sources": None}), storage=())


@pytest.mark.full
def test_every_task_that_gcp_can_serve_compiles_and_googles_provider_takes_its_shape():
    refused, shapes, served = {}, {}, 0
    for verdict in (each for each in VERDICTS if each["ok"]):
        try:
            for result in compiled_for_gcp(verdict):
                shapes.setdefault(shape_of(result.plan), without_buckets(result))
                served += 1
        except InvalidInputError as error:
            refused[verdict["file"]] = error.message
    print(f"{served} clusters compile, to {len(shapes)} shapes, and {len(refused)} are refused")
    assert {file: why for file, why in refused.items() if not re.search(CANNOT_RUN_THERE, why)} == {}

    with running_stand_in() as stand_in:
        stand_in.project.boots, stand_in.project.network_quota = False, 1000
        Oracle(stand_in.plugin).create(*shapes.values())
        assert len(stand_in.project.attempts) >= len(shapes) > 100
    assert served > 3 * len(refused)
