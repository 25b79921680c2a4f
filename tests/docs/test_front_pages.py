import ast
import re
from pathlib import Path

import pytest

import skyiac
from skyiac.compiler.front.serving import NOT_A_SERVICE
from tests.support.reference import DOCS, PAGES, page

PACKAGE = Path(skyiac.__file__).parent
LOADER = ("extends", "admin_policy", "config", "directory", "env_files", "file_kinds", "files", "layers", "validation")
FRONT_END = [
    *PACKAGE.glob("compiler/front/*.py"),
    PACKAGE / "compiler/diagnostics.py",
    PACKAGE / "compiler/policy.py",
    PACKAGE / "targets/ssh/pool_file.py",
    *(PACKAGE / f"loader/{name}.py" for name in LOADER),
]


@pytest.mark.parametrize("name", PAGES)
def test_the_reference_is_current(name):
    assert (DOCS / f"{name}-reference.md").read_text() == page(name), "run `./dev python -m tests.support.reference`"


def code_in(call):
    name = ast.unparse(call.func)
    if name == "_violation":
        return call.args[0].value
    is_report = re.fullmatch(r".*\.(error|warning|note)|InvalidInputError\.at|Diagnostic|report", name)
    if is_report and ast.unparse(call.args[1]) == "NOT_A_SERVICE":
        return NOT_A_SERVICE
    return getattr(call.args[1], "value", None) if is_report else None


def test_the_page_of_diagnostics_has_exactly_the_codes_of_the_front_end():
    calls = [node for path in FRONT_END for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Call)]
    tables = (DOCS / "diagnostics.md").read_text().partition("## Codes")[2]
    assert set(re.findall(r"(?m)^\| `([a-z-]+)` \|", tables)) == set(map(code_in, calls)) - {None}
