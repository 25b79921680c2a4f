"""Who owns a stack: its project, else its directory, else the user who brought up its one file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skyiac.compiler.environments import DEFAULT, SEPARATOR
from skyiac.errors import SkyiacError
from skyiac.loader.project import Project
from skyiac.state.actor import Actor, current_actor
from skyiac.state.backend import Backend, Kind, StackId
from skyiac.state.git import checkout_of, digest, normalise_url, query_git
from skyiac.state.record import Owner
from skyiac.state.selection import Selection, matches, select
from skyiac.state.state import StackState
from skyiac.state.store import Store
from skyiac.tokens import RECORD

TEAM = "team"
"""The creator of a stack that nobody made by hand."""


@dataclass(frozen=True)
class Principal:
    """The identity under which a command acts."""

    owner: Owner
    """The owner of the stacks that it creates."""
    directory_owners: frozenset[Owner]
    """Its directory and all above. It may change their stacks, which stay theirs until a project is named."""
    user: Owner
    actor: Actor
    root: Path
    """Where a record's `folder` starts."""
    is_directory: bool
    files: frozenset[Path] = frozenset()
    """The resolved paths of the files that the command applies."""
    is_by_hand: bool = True
    """Whether the command applies its own preview. Any other can be applied only as a saved plan."""

    def owner_after(self, state: StackState, *, take_over: bool) -> Owner:
        current = state.record.owner if state.record else self.owner
        if current in self.directory_owners and self.owner.kind != "project":
            return current
        if current in (self.owner, self.user, *self.directory_owners) or take_over:
            return self.owner
        raise SkyiacError(
            "not-yours",
            f"{state.id} belongs to {describe_owner(state)}",
            "give yours another name, or pass --take-over to make it yours",
        )

    def creator_after(self, state: StackState, *, take_over: bool) -> str:
        """A saved plan of one file, made outside CI, is still somebody's own experiment."""
        if self.actor.is_ci or (self.is_directory and not self.is_by_hand):
            return TEAM
        return creator_of(state) if state.record and not take_over else digest(self.actor.identity)

    def folder_of(self, path: Path) -> str:
        return os.path.relpath(path.resolve(), self.root)


def principal_for(
    project: Project, backend: Backend, folder: Path, *, is_directory: bool, actor: Actor | None = None
) -> Principal:
    folder, actor = folder.resolve(), actor or current_actor()
    checkout = checkout_of(folder)
    origin = normalise_url(query_git(checkout, "config", "remote.origin.url") or str(checkout)) if checkout else ""
    directories = [_directory_owner(each, checkout, origin) for each in (folder, *folder.parents)]
    user = _user_owner(backend, actor)
    owner = Owner("project", project.name) if project.name else directories[0] if is_directory else user
    has_own_root = project.root is not None and folder.is_relative_to(project.root.resolve())
    root = project.root.resolve() if project.root and has_own_root else checkout or Path(folder.anchor)
    return Principal(owner, frozenset(directories), user, actor, root, is_directory)


def creator_of(state: StackState) -> str:
    """An earlier release recorded only who last applied a stack."""
    return state.required_record.creator or digest(state.made_by or "")


def is_own(state: StackState, project: Project, store: Store) -> bool:
    """Whether a pattern, typed in the directory of `project`, may match the stack."""
    if state.record is None:
        return True
    owner, creator, actor = state.record.owner, creator_of(state), store.context.actor
    is_creator = store.backend.is_private or creator == digest(actor.identity)
    if project.name:
        return owner == Owner("project", project.name) and (is_creator or creator == TEAM)
    if owner.kind == "directory":
        return is_creator or (creator == TEAM and state.made_by == actor.login)
    return owner == _user_owner(store.backend, actor)


def select_own(store: Store, kind: Kind, patterns: Sequence[str], project: Project) -> Selection:
    """A glob matches only the user's own stacks, and a name anyone's. A service or job group brings its clusters."""

    def front_of(state: StackState) -> StackState | None:
        front = store.last_seen(StackId(kind, state.parent)) if state.is_replica and state.parent else None
        return front if front and front.is_front else None

    def is_meant(state: StackState) -> bool:
        """A glob is of the environment that it starts with."""
        own = [each for each in patterns if each.startswith(state.environment + SEPARATOR)]
        names = filter(None, (state.id.name, state.parent))
        return state.environment == DEFAULT or bool(own and any(matches(name, own) for name in names))

    def may_match(state: StackState) -> bool:
        # Anyone's controller may make a replica.
        return is_meant(state) and is_own(front_of(state) or state, project, store)

    selection = select(store, kind, patterns, globs_match=may_match, with_children=kind is Kind.CLUSTER)
    return replace(
        selection, passed_over=tuple(each for each in selection.passed_over if is_meant(each) and not front_of(each))
    )


def describe_owner(state: StackState) -> str:
    if state.record is None:
        return "nobody"
    owner, made = state.record.owner, f"last applied by {state.made_by} from {applied_from(state)}"
    whose = {"project": f"project {owner.key}", "directory": "another directory", "user": "a user's own file"}
    return f"{whose[owner.kind]} ({made})"


def describe_other_owner(state: StackState, project: Project) -> str:
    """Says whose a stack is that `is_own` rejects."""
    if state.record and project.name and state.record.owner == Owner("project", project.name):
        return f"a colleague, who made it by hand (last applied by {state.made_by} from {applied_from(state)})"
    return describe_owner(state)


def applied_from(state: StackState) -> Path:
    """Returns the file of the stack's last `up`, on the machine where that ran."""
    file = os.path.join(state.outputs_of(RECORD).get("made_in", ""), state.record.file if state.record else "")
    return Path(os.path.normpath(file))


def _user_owner(backend: Backend, actor: Actor) -> Owner:
    # Nobody else uses the private backend, and a laptop's name changes with its network.
    return Owner("user", digest("" if backend.is_private else actor.login if actor.is_ci else actor.identity))


def _directory_owner(folder: Path, checkout: Path | None, origin: str) -> Owner:
    """Returns the owner for a directory, which is the same in every clone of a repository."""
    is_cloned = checkout is not None and folder.is_relative_to(checkout)
    return Owner(
        "directory", digest(str(Path(origin, folder.relative_to(checkout)) if checkout and is_cloned else folder))
    )
