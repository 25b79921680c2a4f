"""Tells a stack's own file, wherever it is checked out, from another file that happens to give the same name."""

import os
from pathlib import Path

from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind
from skyiac.state.git import checkout_of, digest, normalise_url, query_git
from skyiac.state.ownership import Principal, applied_from
from skyiac.state.record import Record
from skyiac.state.state import StackState
from skyiac.tokens import RECORD


def is_from_another_file(state: StackState, file: Path, principal: Principal, *, named_in: Path | None = None) -> bool:
    """Whether the stack was last applied from a different file than `file`.

    `named_in` is the current directory, if `-c` names the cluster. Any file may then use one that was brought up from
    the same directory or repository. A file that no longer exists counts as moved, unless it was another repository's.
    """
    record, earlier = state.record, applied_from(state)
    if record is None or _is_applied(earlier, principal) or str(named_in) == state.outputs_of(RECORD).get("made_in"):
        return False
    if _is_same_repository(record, earlier, file, principal):
        here = principal.root / record.folder / earlier.name
        is_deliberate = named_in or state.id.kind is Kind.VOLUME  # A task's disk may be given a file of its own.
        return not is_deliberate and os.path.exists(here) and not _is_applied(here, principal)
    return os.path.exists(earlier) or bool(record.remotes)


def name_clash(state: StackState) -> SkyiacError:
    rename = "pass `-c NAME` or set" if state.id.kind is Kind.CLUSTER else "set"
    return SkyiacError(
        "not-yours",
        f"{state.id} belongs to another file, {applied_from(state)} (last applied by {state.made_by})",
        f"{rename} another `name` for a {state.id.kind.value} of its own, or pass --take-over to use that one",
    )


def remotes_of(file: Path) -> list[str]:
    checkout = checkout_of(file.parent.resolve())
    settings = query_git(checkout, "config", "--get-regexp", r"^remote\..*\.url$") if checkout else ""
    return sorted({digest(normalise_url(line.partition(" ")[2])) for line in settings.splitlines()})


def _is_applied(file: Path, principal: Principal) -> bool:
    return Path(os.path.realpath(file)) in principal.files


def _is_same_repository(record: Record, earlier: Path, file: Path, principal: Principal) -> bool:
    """Whether two files are in clones of one repository. Outside git, one folder or one project counts as that."""
    theirs = {*record.remotes, *(_addresses(earlier) if os.path.exists(earlier) else ())}
    if theirs & _addresses(file):
        return True
    if principal.owner.kind != "project" or principal.owner != record.owner:
        return False
    if record.remotes and remotes_of(file):
        return False
    first, second = (checkout_of(each.parent.resolve()) if os.path.exists(each) else None for each in (earlier, file))
    return not (first and second) or bool(_root_commits(first) & _root_commits(second))


def _addresses(file: Path) -> set[str]:
    """Returns digests of the remotes of the file's repository, and of its path, which is a local clone's remote."""
    folder = file.parent.resolve()
    if checkout := checkout_of(folder):
        common = query_git(checkout, "rev-parse", "--git-common-dir") or ".git"  # A worktree's is elsewhere.
        folder = (checkout / common).resolve()
    return {*remotes_of(file), digest(normalise_url(str(folder)))}


def _root_commits(checkout: Path) -> set[str]:
    return set(query_git(checkout, "rev-list", "--max-parents=0", "HEAD").split())
