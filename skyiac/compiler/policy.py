"""Policies without code: a limit on the hourly cost, and JSON Schemas over the plan."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from skyiac.compiler.diagnostics import Diagnostic, Related
from skyiac.compiler.model.config import Config, PlanSchema
from skyiac.compiler.model.task import Task
from skyiac.compiler.source import Span, quoted
from skyiac.compiler.tree import KeyPath, dotted

_DEMANDS = {
    "const": "must be {}",
    "enum": "must be one of {}",
    "type": "must be of type {}",
    "maximum": "must be at most {}",
    "minimum": "must be at least {}",
    "exclusiveMaximum": "must be below {}",
    "exclusiveMinimum": "must be above {}",
    "pattern": "must match {}",
    "required": "must have {}",
    "maxItems": "must have at most {} items",
    "minItems": "must have at least {} items",
}


def check_plan(
    plan: Mapping[str, Any], hourly_cost: float | None, config: Config, task: Task | None = None
) -> list[Diagnostic]:
    """Return the ways in which `plan`, as JSON, breaks the policy.

    With `task`, each points at the key that caused it.
    """
    found = list(check_cost(hourly_cost, config, task, is_service="service" in plan))
    for schema in config.plan_schemas:
        found.extend(_check_schema(plan, schema, task))
    return found


def check_schema(schema: PlanSchema) -> list[Diagnostic]:
    """Return what is wrong with the schema itself."""
    return [found for found in _check_schema({}, schema, None) if found.code == "policy-invalid"]


def check_cost(
    cost: float | None, config: Config, task: Task | None, *, is_service: bool = False
) -> Iterator[Diagnostic]:
    limit = config.policy.max_hourly_cost
    if limit is None:
        return
    rule = config.span("policy", "max_hourly_cost")
    if cost is None:
        message = f"the cost is unknown, so it cannot be held to the limit of ${limit:,.2f} an hour"
        yield Diagnostic("warning", "policy-cost-unknown", message, rule)
    elif round(cost, 6) > limit:
        what = "the service at its largest" if is_service else "the cluster"
        message = f"{what} would cost ${cost:,.2f} an hour, and policy allows ${limit:,.2f}"
        keys = ("service",) if is_service else ("num_nodes", "memory", "cpus", "instance_type", "accelerators")
        cause = _cause(keys, task)
        yield _violation("policy-cost", message, "ask for less, or use spot capacity", cause, rule)


def _check_schema(plan: Mapping[str, Any], schema: PlanSchema, task: Task | None) -> Iterator[Diagnostic]:
    # Imported here, since most plans have no schema and these take a tenth of a second.
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    try:
        validator = validator_for(schema.schema, Draft202012Validator)
        _require_valid(json.dumps(schema.schema))
        # An empty registry: a `$ref` must never reach a file or the network.
        errors = list(validator(schema.schema, registry=Registry()).iter_errors(plan))
    except (SchemaError, Unresolvable, RecursionError, TypeError) as error:
        where = f" at {quoted(dotted(tuple(error.path)))}" if isinstance(error, SchemaError) and error.path else ""
        hint = "correct it; a `$ref` can only point inside the same file"
        yield Diagnostic(
            "error", "policy-invalid", f"{schema.name} is not a valid JSON Schema{where}", schema.span, hint
        )
        return
    for violation in errors:
        path = tuple(violation.absolute_path)
        demand = _DEMANDS.get(str(violation.validator), "is not allowed").format(json.dumps(violation.validator_value))
        value = "" if isinstance(violation.instance, dict | list) else f" ({quoted(json.dumps(violation.instance))})"
        message = f"{quoted(dotted(path)) + ' of the plan' if path else 'the plan'}{value} {demand}, by {schema.name}"
        reason = violation.schema.get("description") if isinstance(violation.schema, dict) else None
        hint = reason or "`skyiac compile --format json` prints a plan"
        yield _violation("policy-schema", message, hint, _cause(path, task), schema.span)


@lru_cache(maxsize=16)
def _require_valid(schema_json: str) -> None:
    """Raise if a schema is invalid.

    It is cached, since it is slower than checking a plan, and each placement has a plan.
    """
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for

    schema = json.loads(schema_json)
    validator_for(schema, Draft202012Validator).check_schema(schema)


def _cause(keys: KeyPath, task: Task | None) -> Span | None:
    """Return the span of the last of `keys` that the task sets. A plan names most things as the task does."""
    if task is None:
        return None
    for key in reversed(keys):
        for model in (*task.candidates, task):
            if isinstance(key, str) and model.node.get(key):
                return model.span(key)
        if task.node.get("job", key):
            return task.span("job", key)
    return None


def _violation(code: str, message: str, hint: str, cause: Span | None, rule: Span) -> Diagnostic:
    related = (Related(rule, "the policy is set here"),) if cause else ()
    return Diagnostic("error", code, message, cause or rule, hint, related)
