"""The config of a pull request's base branch, which the pull request must not get around by editing it."""

import subprocess
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError
from skyiac.compiler.model.config import Config
from skyiac.compiler.plan import Plan
from skyiac.compiler.policy import check_plan
from skyiac.deploy.limits.check import read_totals
from skyiac.deploy.limits.wording import OverLimitError
from skyiac.deploy.preview.proposal import Proposal
from skyiac.errors import SkyiacError
from skyiac.loader.config import load_config
from skyiac.loader.layers import PROJECT_FILES
from skyiac.loader.limits import limits_in
from skyiac.loader.project import project_of
from skyiac.state import backend_status
from skyiac.state.backend import Backend
from skyiac.state.git import checkout_of, query_git

_CONFIG_FILES = [f":(glob)**/{name}" for name in (*PROJECT_FILES, ".sky.yaml")]
_MOST_COMMITS = 20
_RULES = ("policy", "allowed_clouds")


class BaseBranch:
    """Its config files, copied into `scratch`. If they are broken, those of its last commit at which they were not."""

    def __init__(self, commit: str, path: str, directory: Path, scratch: Path) -> None:
        self._directory = directory.resolve()
        self._checkout = checkout_of(self._directory) or self._directory
        self._path = path
        earlier = self._git("log", f"-{_MOST_COMMITS}", "--first-parent", "--format=%H^", commit, "--", *_CONFIG_FILES)
        for number, each in enumerate([commit, *earlier.split()]):
            self._root = scratch / str(number)
            self._copy_config(each)
            try:
                self._config(path, None)
            except InvalidInputError:
                continue
            return
        self._root = scratch / "none"

    def require_same_backend(self, config: Config) -> None:
        """Refuse a backend that the pull request chose, before any credential or secret is sent there."""
        base = self._config(self._path, None)
        if base.state.backend is None or (base.state.backend, base.state.store) == (
            config.state.backend,
            config.state.store,
        ):
            return
        old, new = Backend.of(project_of(base, self._root)), Backend.of(project_of(config, self._directory))
        if not _has_moved(old, new):
            message = f"this changes where the state is kept, and the stacks are still in {old}"
            hint = "run `skyiac state move URL` in a checkout of the base branch first, or they would all be made again"
            raise SkyiacError("backend-changed", message, hint)

    def require_allowed(self, proposal: Proposal, environment: str) -> None:
        """Refuse the changes that the base branch's policy does not allow."""
        problems = []
        for each in proposal.stacks:
            if each.preview.changes and isinstance(plan := each.desired.plan, Plan):
                config = self._config(str(Path(each.desired.record.file).parent), environment)
                problems += [f"{plan.name}: {problem}" for problem in _problems(plan, config)]
        limits = limits_in(self._config(self._path, environment))
        if refusing := [
            each for each in read_totals(proposal.store, replace(proposal.demand, limits=limits)) if each.refuses
        ]:
            problems.append(OverLimitError(refusing).message)
        if problems:
            message = f"the policy of the base branch does not allow this: {'; '.join(dict.fromkeys(problems))}"
            raise SkyiacError("policy-rejected", message, "merge a change of the policy by itself first")

    def rule_changes(self, config: Config, environment: str) -> list[str]:
        before, after = (_rules(each) for each in (self._config(self._path, environment), config))
        changed = (key for key in {**before, **after} if before.get(key) != after.get(key))
        return [
            f"{key} changed"
            if key == "policy.schema"
            else f"{key}: {before.get(key, 'none')} → {after.get(key, 'none')}"
            for key in changed
        ]

    def _config(self, folder: str, environment: str | None) -> Config:
        cwd = self._root / self._directory.relative_to(self._checkout)
        general = load_config(cwd / folder, cwd=cwd, diagnostics=Diagnostics())
        return (
            load_config(cwd / folder, cwd=cwd, environment=environment)
            if environment in general.environments
            else general
        )

    def _copy_config(self, commit: str) -> None:
        """Copies the config files, and the schemas that they may name."""
        names = self._git("ls-tree", "-rz", "--name-only", commit).split("\0")
        configs = [name for name in names if PurePosixPath(name).name in (*PROJECT_FILES, ".sky.yaml")]
        text = b"".join(self._copy(commit, name) for name in configs).decode(errors="replace").replace("\0", "")
        for name in (name for name in names if name.endswith(".json") and PurePosixPath(name).name in text):
            self._copy(commit, name)

    def _copy(self, commit: str, name: str) -> bytes:
        argv = ["git", "-C", str(self._checkout), "cat-file", "blob", f"{commit}:{name}"]
        content = subprocess.run(argv, capture_output=True, check=False).stdout
        (self._root / name).parent.mkdir(parents=True, exist_ok=True)
        (self._root / name).write_bytes(content)
        return content

    def _git(self, *arguments: str) -> str:
        return query_git(self._checkout, *arguments)


def _problems(plan: Plan, config: Config) -> Iterator[str]:
    for each in (plan, *plan.stages, *(plan.service.templates if plan.service else ())):
        largest = each.at_largest()
        if config.forbids(each.placement.cloud):
            yield f"{each.placement.cloud} is not allowed"
        found = check_plan(largest.to_json(), largest.cost.hourly, config)
        yield from (problem.message for problem in found if problem.severity == "error")


def _rules(config: Config) -> dict[str, object]:
    rules: dict[str, object] = {".".join(path): node.data() for path, node in config.node.leaves() if path[0] in _RULES}
    return rules | {"policy.schema": [each.schema for each in config.plan_schemas]}


def _has_moved(old: Backend, new: Backend) -> bool:
    status = backend_status.read(old)
    return (status.moved_to, status.moved_store) == (new.url, new.store_url)
