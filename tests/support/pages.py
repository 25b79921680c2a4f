"""The project's Markdown pages, and the code in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*.md"), *ROOT.glob("stacks/*.md")])
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    return [code for language, code in FENCE.findall((ROOT / page).read_text()) if language in languages]


def transcript(code):
    """Each command of a `console` block as words, with the lines that it is shown to print."""
    steps = (step.splitlines() for step in re.split(r"(?m)^\$ ", code)[1:])
    return [(shlex.split(command, comments=True), printed) for command, *printed in steps]
