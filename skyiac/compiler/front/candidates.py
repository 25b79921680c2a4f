"""Expands `resources` into candidates: each alternative inherits the keys around it, once for each accelerator."""

import re
from dataclasses import replace
from typing import Any

from skyiac.compiler.diagnostics import Diagnostics, did_you_mean, listed
from skyiac.compiler.front.disks import check_location, to_disks
from skyiac.compiler.front.rules import conflict, lacks
from skyiac.compiler.model.accelerators import NAMES, Accelerator
from skyiac.compiler.model.infra import Infra
from skyiac.compiler.model.resources import Disk, NodeNeeds, Resources
from skyiac.compiler.model.task_file import MAX_CANDIDATES, AcceleratorChoices, Alternative, ResourcesSpec
from skyiac.compiler.overrides import GPU_COUNT
from skyiac.compiler.source import quoted
from skyiac.compiler.targets import target_named
from skyiac.compiler.tree import Node
from skyiac.targets import all_specs, find_spec

_PLACE_KEYS = ("cloud", "region", "zone")
_OTHER_NAMES = {"gpus": "accelerators", "spot_recovery": "job_recovery"}
_SHARED_KEYS = frozenset(NodeNeeds.model_fields)
_BLANK = Resources.model_construct()


def expand(
    spec: ResourcesSpec, mounted_disks: tuple[Disk, ...], diagnostics: Diagnostics
) -> tuple[tuple[Resources, ...], bool]:
    """Return the candidates, and whether they are in order of preference."""
    outer = _with_current_names(spec, diagnostics)
    alternatives = [_with_current_names(entry, diagnostics) for entry in spec.any_of or spec.ordered]
    _check_alternatives(spec, outer, alternatives, diagnostics)
    choices = (entry.accelerators or outer.accelerators for entry in alternatives or [outer])
    if sum(len(choice.options) if choice else 1 for choice in choices) > MAX_CANDIDATES:
        message = f"`resources` comes to more than {MAX_CANDIDATES:,} candidates"
        diagnostics.error(spec.span(), "too-many-candidates", message, "keep the likely ones")
        return (_BLANK,), False
    shared_disks = to_disks(outer.volumes, mounted_disks, diagnostics)
    candidates = []
    for entry in [_inherit(outer, alternative) for alternative in alternatives] or [outer]:
        disks = shared_disks if entry.volumes is outer.volumes else to_disks(entry.volumes, mounted_disks, diagnostics)
        candidates += _for_each_accelerator(_place(entry, disks, diagnostics), entry.accelerators, diagnostics)
    if any(node.span.origin for node in outer.node.entries.values()):  # A flag can make alternatives equal.
        candidates = [candidate for index, candidate in enumerate(candidates) if candidate not in candidates[:index]]
    in_order = bool(spec.ordered) if alternatives else bool(outer.accelerators and outer.accelerators.ordered)
    return tuple(candidates), in_order


def _with_current_names(entry: Alternative, diagnostics: Diagnostics) -> Alternative:
    """Return the entry with today's name for each key that has had another."""
    written = entry.node
    older = _older_place_key(entry)
    if older and entry.model_fields_set & set(_PLACE_KEYS) and not written.get("infra"):  # Else it gets an error.
        spec = find_spec(entry.cloud)
        infra = replace(_older_infra(entry), cloud=spec.short_name) if spec else _older_infra(entry)
        hint = f"write `infra: {infra}`" if entry.cloud else f'write `infra: "{infra}"`'
        message = "`cloud`, `region` and `zone` are the older spelling of `infra`"
        diagnostics.warning(older.name_span, "legacy-key", message, hint)
    if node := written.get("spot_recovery"):
        message = "`spot_recovery` is the older name of `job_recovery`"
        diagnostics.warning(node.name_span, "legacy-key", message, "write `job_recovery`")
    for other, name in _OTHER_NAMES.items():
        if node := written.get(other):
            if rival := written.get(name):
                conflict(node, rival, f"`{other}` and `{name}` are the same key", f"keep `{name}`", diagnostics)
            else:
                entry = entry.but(**{name: getattr(entry, other)}).located(entry.node.put((name,), node))
    return entry


def _older_place_key(entry: Alternative) -> Node | None:
    return next(filter(None, map(entry.node.get, _PLACE_KEYS)), None)


def _older_infra(entry: Alternative) -> Infra:
    cloud, region, zone = (None if part == "*" else part for part in (entry.cloud, entry.region, entry.zone))
    spec = find_spec(cloud)
    return Infra(cloud, region.removeprefix(spec.skypilot_region_prefix) if region and spec else region, zone)


def _check_alternatives(
    spec: ResourcesSpec, outer: Alternative, alternatives: list[Alternative], diagnostics: Diagnostics
) -> None:
    any_of, ordered = spec.node.get("any_of"), spec.node.get("ordered")
    if any_of and ordered:
        conflict(any_of, ordered, "`any_of` and `ordered` exclude each other", "keep one of them", diagnostics)
    choices = outer.accelerators
    if alternatives and choices and len(choices.options) > 1 and (choices.ordered or not spec.any_of):
        hint = "write the accelerators in braces" if spec.any_of else "give each entry of `ordered` its own accelerator"
        message = "several `accelerators` beside these alternatives leave their order open"
        conflict(outer.node.entries["accelerators"], any_of or ordered or spec.node, message, hint, diagnostics)
    for alternative in alternatives:
        for key, node in alternative.node.entries.items():
            if node.value is None and key in Alternative.model_fields and key not in ("ports", "image_id"):
                message = f"`{key}` has no value in this alternative"
                diagnostics.error(node.name_span, "invalid-value", message, "give it one, or remove it to inherit")
        choices = alternative.accelerators
        if choices and len(set(choices.spellings)) > 1:
            message = "an alternative can name only one accelerator"
            diagnostics.error(alternative.span("accelerators"), "invalid-value", message, "add an entry for each")


def _inherit(outer: Alternative, inner: Alternative) -> Alternative:
    changes = {key: getattr(inner, key) for key in inner.node.entries if key in Alternative.model_fields}
    if "labels" in changes:
        changes["labels"] = outer.labels | inner.labels
    inherited = {key: node for key in Alternative.key_names() if (node := outer.node.child(key))}
    return outer.but(**changes).located(inner.node._replace(value=inherited | inner.node.entries))


def _place(entry: Alternative, disks: tuple[Disk, ...], diagnostics: Diagnostics) -> Resources:
    """Return the entry as a candidate that has no accelerator yet."""
    node, infra, older = entry.node, _older_infra(entry), _older_place_key(entry)
    if written := node.get("infra"):
        if older:
            message = "`infra` cannot stand beside `cloud`, `region` or `zone`"
            conflict(written, older, message, "put all of the place in `infra`", diagnostics)
        infra = entry.infra or Infra()
        node = node._replace(value={**node.entries, **dict.fromkeys(_PLACE_KEYS, written)})
    elif older:
        node = node.put(("infra",), older)
    if disks:
        node = node.put(("disks",), node.get("volumes") or disks[0].node)
    values: dict[str, Any] = {key: getattr(entry, key) for key in entry.model_fields_set & _SHARED_KEYS}
    values |= {key: value for key, value in {**vars(infra), "disks": disks}.items() if value}
    candidate = _BLANK.but(**values).located(node)
    if all(getattr(entry, key) or lacks(entry, key) for key in ("infra", "region", "zone")):
        check_location(candidate, diagnostics)
    return candidate


def _for_each_accelerator(
    candidate: Resources, choices: AcceleratorChoices | None, diagnostics: Diagnostics
) -> list[Resources]:
    if not choices or not choices.options:
        return [candidate]
    written = candidate.node.entries["accelerators"]
    candidates = []
    for accelerator, place in zip(choices.options, choices.spellings, strict=True):
        node = written if place is None else written.child(place) or written
        if isinstance(place, str):
            node = Node(place, node.name_span)
        single = candidate.but(accelerators=accelerator).located(candidate.node.put(("accelerators",), node))
        if re.fullmatch(GPU_COUNT, accelerator.name):
            message = f"{quoted(accelerator.name)} is a count, and a cluster needs to know of which accelerator"
            diagnostics.error(node.span, "invalid-value", message, f"write its name too, as in `L4:{accelerator.name}`")
        elif not accelerator.is_known:
            _warn_unknown(accelerator, node, diagnostics)
        candidates.append(_with_tpu_defaults(single, accelerator, diagnostics) if accelerator.is_tpu else single)
    return candidates


def _warn_unknown(accelerator: Accelerator, node: Node, diagnostics: Diagnostics) -> None:
    if diagnostics.is_full("warning", "unknown-accelerator"):
        return
    if "$" in accelerator.name:
        hint = "variables are not filled in under `resources`; pass `--gpus`"
    else:
        hint = did_you_mean(accelerator.name, NAMES, most=3) or "it is used as written, since a cluster may have it"
    diagnostics.warning(node.span, "unknown-accelerator", f"unknown accelerator {quoted(accelerator.name)}", hint)


def _with_tpu_defaults(candidate: Resources, tpu: Accelerator, diagnostics: Diagnostics) -> Resources:
    specs = {spec.name: spec for spec in all_specs() if spec.has_tpus}
    if candidate.cloud is None:
        node = candidate.node.put(("cloud",), candidate.node.entries["accelerators"])
        cloud = next(name for name in specs if target_named(name).is_default_for(tpu))
        candidate = candidate.but(cloud=cloud).located(node)
    if candidate.cloud and candidate.cloud in specs:
        return target_named(candidate.cloud).with_tpu_defaults(candidate, tpu)
    hint = f"TPUs run on {listed(sorted(spec.short_name for spec in specs.values()), 'and')}"
    nodes = candidate.node.entries
    conflict(nodes["cloud"], nodes["accelerators"], f"`{candidate.cloud}` has no TPUs", hint, diagnostics)
    return candidate
