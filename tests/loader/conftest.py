import os
from pathlib import Path
from textwrap import dedent

import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Writes a file of the project, which is the current directory, or a layer: `site`, `user` or `sky`."""
    project = tmp_path / "project"
    project.mkdir()
    monkeypatch.chdir(project)
    layers = {
        "site": tmp_path / "site.yaml",
        "user": Path(os.environ["SKYIAC_HOME"], "config.yaml"),
        "sky": Path.home() / ".sky/config.yaml",
    }
    layers["site"].touch()
    monkeypatch.setenv("SKYIAC_SITE_CONFIG", str(layers["site"]))

    def write(name, text):
        path = layers.get(name, project / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(dedent(text).removeprefix("\n"))
        return path

    return write
