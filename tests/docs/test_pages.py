"""What the pages show is what the product takes."""

import json
import re
import shlex

import pytest
import typer
import yaml

from skyiac.cli.app import build_app
from skyiac.compiler.model.config import Config
from skyiac.compiler.overrides import Overrides
from skyiac.loader.validation import validate
from tests.support.pages import FENCE, PAGES, ROOT, blocks

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
# Blocks in others' formats, by a key that only they have: Kubernetes, Pulumi and pre-commit.
OF_OTHER_TOOLS = {"apiVersion", "plugins", "runtime", "hooks"}


@each_page
def test_its_yaml_is_valid(page, tmp_path):
    complaints = []
    (tmp_path / "base.yaml").touch()  # For `extends`.
    for code in blocks(page, "yaml"):
        first = next(yaml.safe_load_all(code), None)
        if not isinstance(first, dict) or OF_OTHER_TOOLS & first.keys() or "ssh_node_pools.yaml" in code:
            continue
        name = ".skyiac.yaml" if first.keys() <= set(Config.key_names()) - {"volumes", "job"} else "file.yaml"
        (tmp_path / name).write_text(code)
        (verdict,) = validate([name], Overrides(), cwd=tmp_path)
        complaints += [(code, found.message) for found in verdict.diagnostics if found.severity != "note"]
        (tmp_path / name).unlink()
    assert complaints == []


@each_page
def test_its_json_parses(page):
    assert all(isinstance(json.loads(code), dict | list) for code in blocks(page, "json"))


def unknown_words(words):
    command = typer.main.get_command(build_app())
    while words and hasattr(command, "commands") and not words[0].startswith("-"):
        if words[0] not in command.commands:
            return words[:1] if words[0].islower() else []  # A placeholder is in capitals.
        command, words = command.commands[words[0]], words[1:]
    known = {"--help", "--debug", *(name for each in command.params for name in (*each.opts, *each.secondary_opts))}
    ours = words[: words.index("--")] if "--" in words else words
    flags = (re.match(r"\[?(--?[a-z][a-z-]*)", word) for word in ours)
    unknown = [flag[1] for flag in flags if flag and flag[1] not in known]
    return [flag for flag in unknown if not {f"-{letter}" for letter in flag[1:]} <= known]  # As in `-it`.


@pytest.mark.parametrize(
    "file", [*PAGES, *sorted(ROOT.glob("examples/**/*.yaml"))], ids=lambda file: str(file.relative_to(ROOT))
)
def test_its_commands_and_flags_exist(file):
    text = file.read_text()
    typed = re.findall(r"(?m)^(?:\$ |#   )(?:\./dev )?skyiac (.*)", text) + re.findall(r"`skyiac ([^`]*)`", text)
    if file.suffix == ".md":
        typed += re.findall(r"(?m)^(?:\./dev )?skyiac (.*)", "".join(blocks(file, "sh", "")))
    assert [(line, unknown) for line in typed if (unknown := unknown_words(shlex.split(line, comments=True)))] == []


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page.read_text()))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_its_links_lead_somewhere(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCE.sub("", page.read_text())):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_leads_to_every_page():
    linked = {ROOT / link for link in re.findall(r"\]\(([^)#]+)", (ROOT / "README.md").read_text())}
    assert [page for page in ROOT.glob("docs/**/*.md") if not linked & {page, page.parent} - {ROOT / "docs"}] == []
