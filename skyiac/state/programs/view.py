"""A store for commands that only read: it shows programs' clusters and volumes beside skyiac's own stacks."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from skyiac.engine.secrets import PASSPHRASE_VARIABLE
from skyiac.errors import SkyiacError
from skyiac.state.backend import Kind, StackId
from skyiac.state.programs import mirror
from skyiac.state.programs.components import Component, components_of
from skyiac.state.state import StackState
from skyiac.state.store import OnDamage, Store, raise_damage


class WithPrograms(Store):
    def __init__(self, store: Store, on_failure: Callable[[SkyiacError], object] = lambda error: None) -> None:
        """`on_failure` is told why programs' stacks could not be read. skyiac's own are listed all the same."""
        super().__init__(store.backend, store.context)
        self._own = Store(store.backend, store.context)
        self._on_failure = on_failure
        self._is_read = False

    def read(self, stack: StackId) -> StackState:
        if self.last_seen(stack).program is None and (own := self._own.read(stack)).exists:
            return own
        self._read_programs()
        return self._in_program(stack) or self._own.read(stack)

    def last_seen(self, stack: StackId) -> StackState:
        own = self._own.last_seen(stack)
        return own if own.exists else self._in_program(stack) or own

    def read_all(self, kind: Kind, on_damage: OnDamage = raise_damage) -> list[StackState]:
        self._read_programs()
        return self._beside(self._own.read_all(kind, on_damage), kind)

    def read_recent(self, kind: Kind, on_damage: OnDamage = raise_damage) -> list[StackState]:
        if self.backend.directory or not mirror.is_recent(self):
            self._read_programs()
        return self._beside(self._own.read_recent(kind, on_damage), kind)

    def names_last_seen(self, kind: Kind) -> list[str]:
        return sorted({*self._own.names_last_seen(kind), *self._named(kind)})

    def reveal(self, stack: StackId) -> StackState:
        if (component := self._named(stack.kind).get(stack.name)) is None:
            return self._own.reveal(stack)
        from skyiac.engine.other_projects import export

        try:
            exported = export(self.workspace(component.stack.project), component.stack.reference, show_secrets=True)
        except SkyiacError as error:
            if error.code != "wrong-passphrase":
                raise
            message = f"{stack} is in {component.stack}, which has another passphrase"
            raise SkyiacError(error.code, message, f"set {PASSPHRASE_VARIABLE} as you do for `pulumi`") from None
        now = components_of(component.stack, exported)
        return next((each.state(stack.name) for each in now if each.urn == component.urn), StackState(stack))

    def _read_programs(self) -> None:
        """Reads them once, since a command asks for the same thing in several places."""
        if not self._is_read:
            self._is_read = True
            for failure in mirror.read(self._own)[1]:
                self._on_failure(failure)

    def _beside(self, own: Sequence[StackState], kind: Kind) -> list[StackState]:
        states = (each.state(name) for name, each in self._named(kind).items())
        return sorted([*own, *states], key=lambda state: state.id)

    def _in_program(self, stack: StackId) -> StackState | None:
        return found.state(stack.name) if (found := self._named(stack.kind).get(stack.name)) else None

    def _named(self, kind: Kind) -> dict[str, Component]:
        components = [each for each in mirror.last_seen(self._own) if each.kind is kind]
        return by_name(components, self._own.names_last_seen(kind) if components else ())


def by_name(components: Sequence[Component], taken: Collection[str]) -> dict[str, Component]:
    """Names each as its plan does. Where that is ambiguous, its project comes first, as in `trainer.dev-train`."""
    uses = Counter([*taken, *(each.name for each in components)])
    named: dict[str, Component] = {}
    for each in components:
        wanted = each.name if uses[each.name] == 1 else f"{each.stack.project}.{each.name}"
        name = re.sub(r"[^A-Za-z0-9._-]", "-", wanted).lstrip("._-")
        if name in named or name in taken or not StackId.can_have(name):
            name = f"{name[:80]}-{each.label}".lstrip("-")
        named[name] = each
    return named


def labels_in_programs(store: Store, others: Sequence[Store]) -> set[str]:
    """Returns the owner labels in this backend, and those last seen in `others`. Raises if any may be missing."""
    components, failures = mirror.read(store)
    if failures:
        raise failures[0]
    return {each.label for each in (*components, *(one for other in others for one in mirror.last_seen(other)))}


def refuse_if_in_program(store: Store, stack: StackId) -> None:
    """For a command that would change or create `stack`, which is none of skyiac's own."""
    if not (store.backend.directory or mirror.is_recent(store)):
        mirror.read(store)
    components = [each for each in mirror.last_seen(store) if each.kind is stack.kind]
    named = by_name(components, store.backend.checkpoints(stack.kind).names() if components else ())
    if found := named.get(stack.name):
        raise found.stack.refusal(stack)
    if len(sharing := [name for name, each in named.items() if each.name == stack.name]) > 1:
        message = f"several Pulumi programs have a {stack}"
        raise SkyiacError("in-pulumi-program", message, f"name one of {', '.join(sharing)}; only `pulumi` changes them")
