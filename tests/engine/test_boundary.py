"""Only `skyiac.engine` knows Pulumi's command line, files and messages, and it knows nothing of tasks or targets."""

import ast
import re
import subprocess
import sys
from pathlib import Path

import skyiac

PACKAGE = Path(skyiac.__file__).parent
ENGINE = PACKAGE / "engine"
# It installs the engine on a node that has no skyiac yet, and so can import nothing but the agent.
INSTALLER = PACKAGE / "runtime/controller/install.py"
OF_PULUMI = re.compile(
    r"""
    ^--(stack|skip-preview|save-plan|target=|event-log|show-secrets|secrets-provider|non-interactive)
    | ^PULUMI_(?!GCP_)\w+$ | (^|/)\.pulumi\b | ^Pulumi\.(yaml)?$ | urn:pulumi | pulumi:(pulumi|providers):
    | ^(urn|checkpoint|pending_operations|secrets_providers|initErrors|retainOnDelete|pendingReplacement)$
    | ^(ciphertext|encryptionsalt|resourcePlans|create-replacement|delete-replaced)$
    | currently\ locked | violates\ plan | incorrect\ passphrase | no\ stack\ named
    """,
    re.VERBOSE,
)


def nodes_in(file):
    return ast.walk(ast.parse(file.read_bytes()))


def pulumi_words_in(file):
    texts = (node.value for node in nodes_in(file) if isinstance(node, ast.Constant) and isinstance(node.value, str))
    return [text for text in texts if OF_PULUMI.search(text)]


def test_no_other_package_spells_the_engines_flags_files_keys_or_messages():
    found = {file: words for file in PACKAGE.rglob("*.py") if (words := pulumi_words_in(file))}

    assert ENGINE / "stack.py" in found
    assert {str(file): words for file, words in found.items() if file.parent != ENGINE and file != INSTALLER} == {}


def test_the_engine_imports_only_the_plugins_server_and_the_basics():
    nodes = [node for file in ENGINE.glob("*.py") for node in nodes_in(file)]
    modules = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    modules |= {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}

    packages = {".".join(module.split(".")[:2]) for module in modules if module.startswith("skyiac")}
    assert packages == {"skyiac.engine", "skyiac.errors", "skyiac.home", "skyiac.provider", "skyiac.text"}


def test_reading_a_checkpoint_loads_no_library():
    probe = "import sys, skyiac.engine.checkpoints; print(*{'pulumi', 'pydantic', 'yaml', 'psutil'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).split() == []
