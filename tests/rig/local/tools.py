import os
from pathlib import Path

# Read at import: each test has a HOME of its own.
_PREFIX = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "skyiac-dev/local-tools"


def tool(name):
    path = _PREFIX / "bin" / name
    assert path.exists(), f"{name} is missing: run tests/rig/local/install"
    return path
