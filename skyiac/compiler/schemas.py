"""JSON Schemas of the file formats, generated from the models that parse them."""

from typing import Any, Literal

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core import core_schema

from skyiac.compiler.front.config import TASK_SETTINGS
from skyiac.compiler.model.base import JsonSchema, Model
from skyiac.compiler.model.config import ConfigFile
from skyiac.compiler.model.task_file import Header, TaskFile
from skyiac.compiler.model.volume import VolumeSpec

FileFormat = Literal["task", "volume", "config"]

_NULL = {"type": "null"}
_VARIABLE = {"type": "string", "pattern": r"\$"}
_TAKE_VARIABLES = ("StorageSpec", "StorageConfig", "VolumeMountSpec", "VolumeConfig", "Service", "ReplicaPolicy")


class _Generator(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def default_schema(self, schema: core_schema.WithDefaultSchema) -> JsonSchema:
        """Let an optional key be null too, and show its default only if that is a scalar."""
        described = self.generate_inner(schema["schema"])
        options = described["anyOf"] if described.keys() == {"anyOf"} else [described]
        default = schema.get("default")
        return {
            "anyOf": [*(option for option in options if option != _NULL), _NULL],
            **({"default": default} if isinstance(default, str | int | float) else {}),
        }

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchema:
        described = super().model_schema(schema)
        model: type[Model] = schema["cls"]
        for key, reason in model.unused.items():
            described["properties"].setdefault(key, {"description": f"Has no effect: {reason}.", "deprecated": True})
        described["additionalProperties"] = model.tolerant
        return described


def file_schema(file_format: FileFormat) -> JsonSchema:
    schema = (
        _task_schema() if file_format == "task" else _generate(VolumeSpec if file_format == "volume" else ConfigFile)
    )
    return {"$schema": _Generator.schema_dialect, **schema, "title": f"skyiac {file_format} file"}


def _generate(model: type[Model]) -> JsonSchema:
    return model.model_json_schema(schema_generator=_Generator)


def _task_schema() -> JsonSchema:
    """Return the schema of a task.

    It accepts a pipeline's header too, since an editor applies one schema to every document.
    """
    task, config = _generate(TaskFile), _generate(ConfigFile)
    task["properties"] = _generate(Header)["properties"] | task["properties"]
    task["$defs"] |= config["$defs"]
    settings = {name: config["properties"][name] for name in TASK_SETTINGS}
    task["properties"]["config"]["anyOf"] = [{"type": "object", "properties": settings}, _NULL]
    for name in _TAKE_VARIABLES:
        for key in task["$defs"][name]["properties"].values():
            if "anyOf" in key:
                key["anyOf"].append(_VARIABLE)
    return task
