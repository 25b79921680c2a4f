import io
import json
import re
from contextlib import suppress

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from skyiac.cli.diagnostics import annotation, render
from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.schemas import file_schema
from tests.support.front import loaded, verdict

TASK = """\
name: train
num_nodes: 2
workdir: {url: "https://example.com/$REPO.git", ref: main}
envs: {REPO: &repo app, HF_TOKEN: abc, STORE: gcs, UNSET: }
secrets: {KEY: *repo}
job: {priority: 400, max_runtime: 2h}
resources:
  infra: gcp/us-east1
  accelerators: {H100:8, tpu-v6e-8}
  priority: 200
  ports: [80, 90-91]
  autostop: {idle_minutes: 5}
  job_recovery: {strategy: FAILOVER, recover_on_exit_codes: [1]}
  image_id: {docker: app}
  volumes: [{path: /disk, name: d, disk_size: 10}]
  any_of: [{gpus: L4, labels: {a: b}}, {use_spot: true, memory: 4x}]
file_mounts:
  /a: ./a
  /b: {name: b, source: [x, y], store: $STORE, mode: MOUNT_CACHED, config: {mount_cached: {transfers: 2}}}
  /c: {source: "s3://c"}
  /d: {name: e, store: volume, config: {storage_type: instance}}
volumes: {/v: {name: v, sub_path: p}, /w: {size: 1Gi, config: {access_mode: ReadWriteMany}}}
service: {readiness_probe: {path: /}, replica_policy: {min_replicas: 1, max_replicas: 2, target_qps_per_replica: 1}}
config: {kubernetes: {pod_config: {spec: {containers: [{name: a}]}}}, local: {accelerators: {H100: 1}}}
experimental: {config_overrides: {allowed_clouds: [gcp], policy: {max_hourly_cost: 1}}}
managed_secrets: [{OTHER: {mount_path: /x}}]
run: |
  echo one
"""
VOLUME = "name: v\ntype: k8s-hostpath\ninfra: k8s/a\nsize: 1Gi\nuse_existing: true\nconfig: {host_path: /a}\n"
HEADER = "name: group\nexecution: parallel\nprimary_tasks: [train]\n"
PIECES = [*"\n\t :-#&*!|>'\"[]{},?%@`$\\é世\u2028\x85\ufeff", "---\n", "<<: ", "*repo", "\n  ", "null", "!!int ", "${"]
ODD_VALUES = [None, True, -1, 0.5, 10**30, "", "x", "$UNSET", "$KEY", "s3://", [], [None], [[]], {}, {"x": {}}]
FOREIGN_WORDS = re.compile(
    "pydantic|Input should|Value error|Field required|Extra inputs|is not valid under|is not of type"
)


def check(text):
    result = verdict(text.encode())
    lines = re.sub("(?m)^\ufeff+", "", text).split("\n")
    for diagnostic in result.diagnostics:
        for span in (diagnostic.span, *(related.span for related in diagnostic.related)):
            assert span.file == "task.yaml"
            if span.line is not None:
                assert 1 <= span.line <= span.end_line <= len(lines)
                assert 1 <= span.column <= max(len(lines[span.line - 1]), 1)
        assert not FOREIGN_WORDS.search(render(diagnostic, io.StringIO()))
        assert "\n" not in annotation(diagnostic)
        assert diagnostic.severity != "error" or diagnostic.hint
    json.dumps(result.tasks, allow_nan=False)
    return result


def test_the_samples_are_valid():
    assert all(check(text).is_ok() for text in (TASK, VOLUME, f"{HEADER}---\n{TASK}"))


@given(st.lists(st.sampled_from([*PIECES, "run", "envs", "a", "1"]), max_size=30).map("".join))
@settings(max_examples=400)
def test_no_text_makes_validate_raise(text):
    check(text)


@given(st.binary(max_size=40))
def test_no_bytes_make_validate_raise(content):
    assert verdict(content).path == "task.yaml"


@given(
    st.lists(st.tuples(st.integers(0, len(TASK)), st.integers(0, 6), st.sampled_from(PIECES)), min_size=1, max_size=3)
)
@settings(max_examples=300)
def test_no_slip_of_the_hand_makes_validate_raise(edits):
    text = TASK
    for start, length, piece in edits:
        text = text[:start] + piece + text[start + length :]
    check(text)


def replacements(data):
    """`data` with one value after another replaced by each odd one."""
    keys = list(data) if isinstance(data, dict) else range(len(data)) if isinstance(data, list) else ()
    for key in keys:
        for new in (*ODD_VALUES, *replacements(data[key])):
            changed = data.copy()
            changed[key] = new
            yield changed


@pytest.mark.parametrize(("sample", "rest"), [(TASK, ""), (VOLUME, ""), (HEADER, "\n---\nname: train")], ids=range(3))
def test_any_value_anywhere_is_refused_or_loads_and_fits_the_schema(sample, rest):
    whole = yaml.safe_load(sample)
    schema = Draft202012Validator(file_schema("volume" if sample is VOLUME else "task"))
    for key in whole:
        base = whole if sample is not TASK else {"envs": whole["envs"], "secrets": whole["secrets"]}
        for part in replacements({key: whole[key]}):
            data = base | part
            text = json.dumps(data) + rest
            if check(text).is_ok(strict=True):
                assert [error.message for error in schema.iter_errors(data)] == [], text
                with suppress(InvalidInputError):  # Some pass only while UNSET has no value.
                    assert loaded(text, envs={"UNSET": "x"}).name
