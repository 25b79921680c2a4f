"""Writes the reference pages from the JSON Schemas: `./dev python -m tests.support.reference`."""

import json
import re
from pathlib import Path

from skyiac.compiler.schemas import file_schema

DOCS = Path(__file__).parents[2] / "docs"
PAGES = {
    "task": "[Task files](task-files.md) has the rules that span several keys.",
    "volume": "A task mounts a volume by its name, under `volumes`.",
    "config": "[Config](config.md) says where the files lie and how they merge.",
}
_WORDS = {"string": "text", "object": "map", "array": "list"}


def page(name):
    schema = file_schema(name)
    if name == "task":  # It has a page of its own.
        schema["properties"]["config"]["anyOf"] = [{"type": "object"}]
    title = f"# {name.capitalize()} file reference"
    introduction = f"Generated from the models, as is `skyiac schema {name}`. {PAGES[name]}"
    return "\n\n".join([title, introduction, *_Sections(schema)]) + "\n"


class _Sections:
    """One table for each map, named by the first path that leads to it."""

    def __init__(self, schema):
        self._definitions = schema["$defs"]
        self._paths = {}
        self._waiting = [("", schema)]

    def __iter__(self):
        for path, model in self._waiting:
            keys = model["properties"]
            unused = [key for key in keys if keys[key]["description"].startswith("Has no effect")]
            rows = [self._row(key, model, path) for key in keys if key not in unused]
            yield f"## `{path}`" if path else "## Top level"
            yield model["description"]
            yield "\n".join(["| Key | Value | Default | Meaning |", "|---|---|---|---|", *rows])
            if unused:
                yield f"Accepted with a note, and without effect: {', '.join(f'`{key}`' for key in unused)}."

    def _row(self, key, model, path):
        described = model["properties"][key]
        value = ", ".join(dict.fromkeys(self._kinds(described, f"{path}.{key}".lstrip("."))))
        default = "`" + json.dumps(described["default"]).strip('"') + "`" if "default" in described else ""
        default = "required" if key in model.get("required", ()) else default
        return f"| `{key}` | {value} | {default} | {described['description']} |"

    def _kinds(self, described, path):
        if reference := described.get("$ref"):
            if reference not in self._paths:
                self._paths[reference] = path
                self._waiting.append((path, self._definitions[reference.rpartition("/")[2]]))
            return [f"[map](#{re.sub('[^a-z_]', '', self._paths[reference].lower())})"]
        if "enum" in described:
            return [f"`{word}`" for word in described["enum"]]
        if options := described.get("anyOf"):
            is_choice = any("enum" in option for option in options)
            meant = (o for o in options if o.get("pattern") != r"\$" and not (is_choice and "pattern" in o))
            return [kind for option in meant for kind in self._kinds(option, path)]
        types = described.get("type", "anything")
        if types == "array" and described.get("items"):
            return [f"list of {' or '.join(self._kinds(described['items'], f'{path}[]'))}"]
        if types == "object" and isinstance(described.get("additionalProperties"), dict):
            return [f"map of {' or '.join(self._kinds(described['additionalProperties'], f'{path}.*'))}"]
        return [_WORDS.get(kind, kind) for kind in ([types] if isinstance(types, str) else types) if kind != "null"]


if __name__ == "__main__":
    for format_name in PAGES:
        (DOCS / f"{format_name}-reference.md").write_text(page(format_name))
