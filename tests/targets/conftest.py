from dataclasses import dataclass, field
from datetime import date

import pytest
import yaml

from skyiac.compiler.diagnostics import InvalidInputError
from skyiac.compiler.lowering import compile_cluster, compile_volume
from skyiac.compiler.placement import World
from skyiac.loader.tasks import load
from skyiac.targets.nebius.compile.layout import NebiusFacts
from skyiac.targets.nebius.compile.rates import DATE


@dataclass
class Bench:
    """Compiles files for the clouds that it has facts of. A volume that it has compiled can be mounted."""

    directory: object
    facts: dict = field(default_factory=dict)
    volumes: dict = field(default_factory=dict)
    notes: dict = field(default_factory=dict)
    """The messages of the last compilation, by code."""

    def configure(self, text):
        (self.directory / ".skyiac.yaml").write_text(text)

    def compile(self, text, previous=None):
        (self.directory / "file.yaml").write_text(text if isinstance(text, str) else yaml.safe_dump(text))
        loaded = load("file.yaml", cwd=self.directory)
        if loaded.volume:
            compiled = compile_volume(loaded, loaded.volume, World(facts=self.facts), previous)
            self.volumes[compiled.plan.name] = compiled.plan
        else:
            kept = previous and previous.placement
            world = World(set(self.facts), self.facts, volumes=self.volumes, previous=previous, kept=kept)
            compiled = compile_cluster(loaded, "Train_1", world)
        self.notes = {each.code: each.message for each in compiled.diagnostics}
        return compiled.plan

    def refusal(self, text, previous=None):
        with pytest.raises(InvalidInputError) as raised:
            self.compile(text, previous)
        return str(raised.value)


@pytest.fixture
def bench(tmp_path):
    return Bench(tmp_path)


@pytest.fixture
def nebius(bench):
    bench.facts["nebius"] = NebiusFacts(date.fromisoformat(DATE))
    return bench
