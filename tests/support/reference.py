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
    """One table for each map, named by the first path that leads to it."""
    schema = file_schema(name)
    if name == "task":  # It has a page of its own.
        schema["properties"]["config"]["anyOf"] = [{"type": "object"}]
    lines = [
        f"# {name.capitalize()} file reference",
        "",
        f"Generated from the models, as is `skyiac schema {name}`. {PAGES[name]}",
    ]
    headings, waiting = {}, [("", schema)]

    def kinds(described, path):
        if reference := described.get("$ref"):
            if reference not in headings:
                headings[reference] = path
                waiting.append((path, schema["$defs"][reference.rpartition("/")[2]]))
            return [f"[map](#{re.sub('[^a-z_]', '', headings[reference].lower())})"]
        if "enum" in described:
            return [f"`{word}`" for word in described["enum"]]
        if options := described.get("anyOf"):
            is_choice = any("enum" in option for option in options)
            meant = (o for o in options if o.get("pattern") != r"\$" and not (is_choice and "pattern" in o))
            return [kind for option in meant for kind in kinds(option, path)]
        types = described.get("type", "anything")
        if types == "array" and described.get("items"):
            return [f"list of {' or '.join(kinds(described['items'], f'{path}[]'))}"]
        if types == "object" and isinstance(described.get("additionalProperties"), dict):
            return [f"map of {' or '.join(kinds(described['additionalProperties'], f'{path}.*'))}"]
        return [_WORDS.get(kind, kind) for kind in ([types] if isinstance(types, str) else types) if kind != "null"]

    for path, model in waiting:
        lines += ["", f"## `{path}`" if path else "## Top level", "", model["description"], ""]
        lines += ["| Key | Value | Default | Meaning |", "|---|---|---|---|"]
        unused = []
        for key, described in model["properties"].items():
            if described["description"].startswith("Has no effect"):
                unused.append(f"`{key}`")
                continue
            value = ", ".join(dict.fromkeys(kinds(described, f"{path}.{key}".lstrip("."))))
            default = f"`{json.dumps(described['default']).strip(chr(34))}`" if "default" in described else ""
            default = "required" if key in model.get("required", ()) else default
            lines.append(f"| `{key}` | {value} | {default} | {described['description']} |")
        if unused:
            lines += ["", f"Accepted with a note, and without effect: {', '.join(unused)}."]
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    for format_name in PAGES:
        (DOCS / f"{format_name}-reference.md").write_text(page(format_name))
