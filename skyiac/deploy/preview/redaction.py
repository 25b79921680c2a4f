"""What a published preview must leave out: the values that flags and env files gave, now or in the last `up`.

The files are in the repository, which whoever reads a comment can read too. Those values may be anything.
"""

import re
from collections.abc import Iterator, Mapping

from skyiac.compiler.choices import work_choices
from skyiac.compiler.diagnostics import Span
from skyiac.compiler.model.document import Loaded
from skyiac.compiler.plan import Plan, VolumePlan
from skyiac.deploy.changes import Redaction
from skyiac.deploy.preview.proposal import Proposal
from skyiac.state.up_flags import UpFlags

_HIDDEN = "***"
_SHORTEST_DISTINCT = 4
"""The shortest value that is redacted anywhere. Shorter ones match by chance, so they need their context too."""
_PATH_KEYS = ("workdir", "file_mounts.", "volumes.")

AnyPlan = Plan | VolumePlan


def redactions_for(proposal: Proposal) -> tuple[Redaction, ...]:
    files = {source.stack: source.loaded for source in proposal.sources.files}
    edits: list[Redaction] = []
    paths: set[Redaction] = set()
    for each in proposal.stacks:
        loaded, plan = files[each.desired.stack], each.desired.plan
        before, flags = each.state.plan, each.state.record.up_flags if each.state.record else UpFlags()
        edits += _of_edits(loaded, plan, each.compiled.origins, before, flags)
        paths.update(_of_paths(loaded))
        if isinstance(before, Plan):
            paths.update(
                _of_old_paths(before.service.templates[0] if before.service else before, _choices(plan), flags)
            )
    # The longest first, so that no value is cut in two by one that it contains.
    return (*dict.fromkeys(edits), *sorted(paths, key=lambda redaction: (-len(redaction.pattern), redaction)))


def _of_edits(
    loaded: Loaded, plan: AnyPlan, origins: Mapping[str, Span], before: AnyPlan | None, flags_before: UpFlags
) -> Iterator[Redaction]:
    """Yields redactions for the reasons and notes that give a key's old and new value."""
    choices, old_choices = _choices(plan), _choices(before)
    for key in choices:
        set_by = origins.get(key, Span()).set_by
        is_given = _env_name(key) in loaded.given_envs or set_by == "config flag"
        if is_given or (set_by == "policy" and _holds_given(choices[key], loaded)):
            yield Redaction(rf"( {re.escape(key)}): .* is added$", r"\1 is added")
            yield Redaction(rf"( {re.escape(key)}): .* → .*", r"\1 changed")
        elif key in old_choices and _may_have_been_given(key, flags_before):
            yield Redaction(rf"( {re.escape(key)}): {re.escape(old_choices[key])} →", rf"\1: {_HIDDEN} →")
    for edit in plan.policy_changes:
        is_given = _env_name(edit.path) in loaded.given_envs or _is_setting(edit.path, loaded)
        if is_given or _holds_given(f"{edit.before} {edit.after}", loaded):
            yield Redaction(rf"(?s)^(policy \S+ changed {re.escape(edit.path)}): .*", r"\1")


def _of_paths(loaded: Loaded) -> Iterator[Redaction]:
    for name, written, filled in loaded.substitutions:
        yield from _wherever(loaded.given_envs[name], name)
        yield _whole(filled, written)
        yield Redaction(r"`[^`]{77}\.\.\.`", f"`{_HIDDEN}`")  # A message quotes only the start of a long path.


def _of_old_paths(before: Plan, choices: Mapping[str, str], flags: UpFlags) -> Iterator[Redaction]:
    """Yields redactions for a stored plan's paths. It records no substitutions, so any given value in them counts."""
    changed = {key: value for key, value in _choices(before).items() if choices.get(key) != value}
    paths = [text for key, value in changed.items() if key.startswith(_PATH_KEYS) for text in (key, value)]
    paths += [
        each.url for each in (before.sources.buckets if before.sources else ()) if f"file_mounts.{each.path}" in changed
    ]
    if not before.jobs and (flags.envs or flags.env_files):  # Only a job keeps the values.
        for key in (key for key in changed if key.startswith(_PATH_KEYS)):
            yield Redaction(rf"( {re.escape(key)}): {re.escape(changed[key])} →", rf"\1: {_HIDDEN} →")
            yield Redaction(rf" {re.escape(key)} is removed$", f" {key.partition('.')[0]}.{_HIDDEN} is removed")
    for name, value in {pair for job in before.jobs for pair in job.envs.items()}:
        if value and _may_have_been_given(f"envs.{name}", flags):
            for path in (path for path in paths if value in path):
                yield from _wherever(value, name)
                yield _whole(path, path.replace(value, f"${{{name}}}"))


def _choices(plan: AnyPlan | None) -> dict[str, str]:
    if isinstance(plan, Plan) and plan.service:
        return plan.choices | plan.service.choices
    return {**(plan.choices if plan else {}), **(work_choices(plan) if isinstance(plan, Plan) else {})}


def _env_name(key: str) -> str | None:
    """Returns the variable's name in `envs.A`, or in a pipeline's `task 2 envs.A` or `tasks[1].envs.A`."""
    found = re.fullmatch(r"(?:task \d+ |tasks\[\d+\]\.)?envs\.(\w+)", key)
    return found[1] if found else None


def _may_have_been_given(key: str, flags: UpFlags) -> bool:
    """Whether a flag may have set `key`. A stack records the names that flags set, but not those in an env file."""
    if name := _env_name(key):
        return name in flags.envs or bool(flags.env_files)
    return any(f"{key}.".startswith(f"{setting}.") for setting in flags.settings)


def _is_setting(path: str, loaded: Loaded) -> bool:
    return any(path.partition("config.")[2].startswith(key) for key in loaded.given_settings)


def _holds_given(text: str, loaded: Loaded) -> bool:
    return any(value and value in text for value in loaded.given_envs.values())


def _wherever(value: str, name: str) -> Iterator[Redaction]:
    """Yields redactions for `value` anywhere, and for a path or bucket name that was made from it."""
    bucket = value.partition("://")[2].partition("/")[0]
    for text in {value, value.strip("/"), bucket}:
        if len(text) >= _SHORTEST_DISTINCT:
            yield Redaction(f"(?i:{re.escape(text)})", f"${{{name}}}")


def _whole(text: str, replacement: str) -> Redaction:
    """Returns a redaction of `text` wherever it is not part of a longer word, or a line number."""
    return Redaction(rf"(?<![\w:]){re.escape(text)}(?!\w)" if text else "(?!)", replacement.replace("\\", "\\\\"))
