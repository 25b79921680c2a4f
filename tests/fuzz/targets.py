"""What must hold of each parser, whatever its input. A target raises if it does not."""

import io
import json
import math
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from skyiac.cli.diagnostics import annotation, render
from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.model.accelerators import parse_accelerator
from skyiac.compiler.model.base import BadValueError
from skyiac.compiler.model.infra import parse_infra
from skyiac.compiler.model.values import parse_cpus, parse_gib, parse_memory, parse_seconds
from skyiac.deploy.saved_plans import saved_plan as plans
from skyiac.errors import SkyiacError
from skyiac.runtime import wire
from skyiac.version import VERSION
from tests.support.front import loaded, verdict

_ROOT = Path(__file__).parents[2]
_PLAN = json.loads((_ROOT / "tests/formats/v1/work/plan.json").read_bytes()) | {"skyiac_version": VERSION}
_PLAN["stacks"] = [_PLAN["stacks"][-1] | {"engine_plan": {}}]
_KEYS = plans.Keys("passphrase", _PLAN["id"])


def quantities(data):
    text = os.fsdecode(data)
    for amount in (lambda: parse_cpus(text).amount, lambda: parse_memory(text).gib, lambda: parse_gib(text)):
        with suppress(BadValueError):
            assert 0 < amount() < math.inf
    with suppress(BadValueError):
        assert 0 <= parse_seconds(text) < math.inf


def infra(data):
    _means_the_same_when_printed(parse_infra, data)


def accelerators(data):
    with suppress(BadValueError):
        assert all(each.count > 0 and each.name for each in parse_accelerator(os.fsdecode(data)))
    _means_the_same_when_printed(lambda text: parse_accelerator(text)[0], data)


def _means_the_same_when_printed(parse, data):
    """People copy a value from a message or a preview into their file."""
    try:
        value = parse(os.fsdecode(data[:200]))  # What is printed must fit the limit of 255 too.
    except BadValueError:
        return
    assert parse(str(value)) == value


def framing(data):
    """However a stream is cut into reads, it gives the same messages, each of which can be sent on."""
    for stream in (data, wire.HEADER.pack(len(data), 0) + data):
        messages = _messages_in([stream])
        assert json.dumps(messages) == json.dumps(
            _messages_in([stream[at : at + 3] for at in range(0, len(stream), 3)])
        )
        for message, _ in filter(None, messages):
            assert json.dumps(wire.take(bytearray(wire.encode(message)))[0]) == json.dumps(message)


def _messages_in(reads):
    buffer, messages = bytearray(), []
    for read in reads:
        buffer += read
        try:
            while taken := wire.take(buffer):
                messages.append((taken[0], taken[1].hex()))
        except ValueError:
            return [*messages, None]
    return messages


def saved_plan(data):
    """A file of these bytes, or for `NUMBER VALUE` a real plan with one value replaced and its checksum made good."""
    number, _, value = data.partition(b" ")
    if re.fullmatch(rb"-?[0-9]{1,8}", number):
        data = _edited_plan(int(number), value)
    with tempfile.NamedTemporaryFile() as file, suppress(SkyiacError):
        Path(file.name).write_bytes(data)
        plans.read_plan(Path(file.name), "plan.json").check_signature(_KEYS)
        raise AssertionError("a plan passed that was sealed with another key")


def _edited_plan(number, text):
    plan = json.loads(json.dumps(_PLAN))
    del plan["checksum"]
    places = list(_places_in(plan))
    parent, key = places[number % len(places)]
    try:
        parent[key] = json.loads(text)
    except (ValueError, RecursionError):
        parent[key] = os.fsdecode(text)
    return json.dumps(plan | {"checksum": plans._checksum(plan)}).encode()


def _places_in(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from _places_in(value[key])


def task_file(data):
    result = verdict(data)
    for diagnostic in result.diagnostics:
        assert diagnostic.severity != "error" or diagnostic.hint
        assert "\n" not in annotation(diagnostic)
        render(diagnostic, io.StringIO())
    json.dumps(result.tasks, allow_nan=False)
    if result.is_ok():
        with suppress(InvalidInputError):
            loaded(data)


def _sample_tasks():
    from tests.compiler.front.test_properties import HEADER, TASK, VOLUME

    keys = TASK.replace("\n  ", "\0").splitlines()
    texts = [TASK, VOLUME, f"{HEADER}---\nname: train", *(key.replace("\0", "\n  ") for key in keys)]
    return [*(text.encode() for text in texts), *(path.read_bytes() for path in _ROOT.glob("examples/**/*.yaml"))]


_ODD_JSON = [b"null", b"[]", b"{}", b"1.0", b"1e999", b"NaN", b'"\\ud800"', b'"\\u0000"', b"true", b"-1"]
TARGETS = {
    quantities: lambda: [b"4+", b"0.5", b"16GB+", b"4x", b"1.5 Ti", b"1h 30m", b"999999999999999PB", b".001KB"],
    infra: lambda: [b"gcp/us-central1/us-central1-a", b"k8s/arn:aws/a", b"ssh/pool", b"*/eu/*", b"local", b"k8s/*"],
    accelerators: lambda: [b"H100:8", b"l4:0.001", b"nvidia:80GB+:8", b"24GB", b"tpu-v6e-8", b"A100 : 1"],
    framing: lambda: [wire.encode({"n": [1.5, None]}, b"raw") * 2, *(b'{"a":%s}' % odd for odd in _ODD_JSON)],
    saved_plan: lambda: [
        b'{"skyiac_plan": 1, "skyiac_version": "%s"}' % VERSION.encode(),
        *(b"%d %s" % (number, odd) for number in range(len(list(_places_in(_PLAN)))) for odd in _ODD_JSON),
    ],
    task_file: _sample_tasks,
}  # fmt: skip
"""Each with the inputs from which to start."""
