"""`TargetSpec`: all that generic code knows of a target.

Quick commands load specs, so a spec imports nothing heavy. It names the target's code, which loads on first use.
"""

from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar

from skyiac.errors import SkyiacError

if TYPE_CHECKING:
    from skyiac.compiler.model.base import Model
    from skyiac.compiler.model.target_config import TargetConfig
    from skyiac.compiler.targets import Target
    from skyiac.compiler.tree import Node
    from skyiac.components.targets import TargetResources
    from skyiac.loader.hosting import Hosting
    from skyiac.loader.targets import Discovery, TargetFile
    from skyiac.provider.resource import Resource
    from skyiac.remote.transport import Transport

T = TypeVar("T")
Json = Mapping[str, Any]


class Lazy(Generic[T]):
    """A reference to an object, written `module:name` like an entry point, that is imported on first use."""

    def __init__(self, path: str) -> None:
        self.path = path

    def load(self) -> T:
        module, _, name = self.path.partition(":")
        found: T = vars(import_module(module))[name]
        return found


_EMPTY: Mapping[str, Any] = {}
_OVER_SSH: Mapping[str, Lazy[Any]] = {"ssh": Lazy("skyiac.remote.ssh:connect")}


class Sdk(NamedTuple):
    """A package that a target needs, and that skyiac does not install by default."""

    module: str
    """Its import name, such as `pulumi_aws`."""
    extra: str
    """The extra of skyiac that installs it."""


class BucketStore(NamedTuple):
    """An object store that nodes can reach. Any but Google's speaks S3, with variables such as `NAME_ENDPOINT_URL`."""

    name: str
    """Its name under `store` in a task."""
    scheme: str
    credential_variables: tuple[str, ...]
    """The variables in which a task gives its own credentials."""
    variable_pattern: str
    """A regular expression for the names of all variables that configure it."""


class StoredStack(Protocol):
    """A stack's state. Each method reads the first resource of a type, and returns nothing if there is none."""

    def inputs_of(self, type_token: str) -> Json: ...

    def outputs_of(self, type_token: str) -> Json: ...


class StateChecks:
    """Checks that this machine can reach a stack's files, for commands that start no engine. By default it can."""

    def require_usable(self, cluster: StoredStack, name: str) -> None:
        """Raise `SkyiacError` if the cluster's agent cannot be used from here."""

    def require_deletable(self, stack: StoredStack) -> None:
        """Raise `SkyiacError` if what the stack owns cannot be deleted from here."""

    def current_handle(self, volume: StoredStack, handle: Json) -> Json:
        """Return a volume's stored handle, corrected if its files have moved."""
        return handle


class TargetSpec(NamedTuple):
    """A place to deploy to. Each target's package has one, as `SPEC`."""

    name: str
    """Its name in `infra`, in the config and in stored state."""

    config: "Lazy[type[TargetConfig]]"
    """The model of its section of the config. The model's docstring describes the section."""
    compiler: "Lazy[Target[Any]]"
    discovery: "Lazy[Discovery[Any]]"
    resources: "Lazy[TargetResources]"
    plugin_resources: "Mapping[str, Lazy[type[Resource[Any, Any]]]]" = _EMPTY
    """The resources that it needs from the `skyiac` plugin, by type token."""
    hosting: "Lazy[Hosting] | None" = None
    """How the hosted controller runs on it and signs in to it. With None it can do neither."""
    sdk: Sdk | None = None

    aliases: tuple[str, ...] = ()
    """Other spellings of `name`. Hints use the first."""
    region_placeholder: str | None = None
    """Set if all that follows `name/` in `infra` is one name, which may hold slashes: what hints call that name."""
    skypilot_region_prefix: str = ""
    """What SkyPilot puts before that name in its `region` key."""
    example_region: str | None = None
    """Shown in the JSON Schema's examples of `infra`."""
    is_this_machine: bool = False
    """If so it has no regions, SkyPilot does not know it, and it is used only if named or if no other is enabled."""
    may_be_pending: bool = False
    """Whether a cluster's nodes may still wait in the target's own queue when `up` has returned."""
    has_tpus: bool = False
    has_manifests: bool = False
    """Whether `compile --format manifests` prints anything for it."""

    volume_types: Mapping[str, Sequence[str]] = _EMPTY
    """Its values of a volume's `type`, each with the `config` keys that get a note on any type that does not list them.

    A type that several targets have defaults to the first of them.
    """
    volume_config: "Sequence[Lazy[type[Model]]]" = ()
    """The models of the keys that it reads under a volume's `config`."""
    stores: tuple[BucketStore, ...] = ()

    transports: "Mapping[str, Lazy[Callable[[Json], Transport]]]" = _OVER_SSH
    """Functions that connect to a node's address, by the name that its nodes store in `Node.transport`."""
    state_checks: Lazy[StateChecks] | None = None
    own_access: str | None = None
    """What reaches its nodes though skyiac has replaced all the keys that it can, for `state rotate` to name."""

    path_variables: tuple[str, ...] = ()
    """Environment variables that its tools read as a path. They are made absolute for the engine."""
    path_list_variables: tuple[str, ...] = ()
    """The same, for variables that hold a list of paths."""
    engine_variables: Mapping[str, str] = _EMPTY
    """Environment variables for its Pulumi plugin. The user's own win."""
    config_merges: "Mapping[str, Lazy[Callable[[Node, Node], Node]]]" = _EMPTY
    """Functions that merge a weaker and a stronger layer's value, by config key, in place of the usual rules."""
    files: "Sequence[Lazy[TargetFile]]" = ()
    """Its own kinds of YAML file, which `validate` checks and `up` does not take for tasks."""
    update_catalog: Lazy[Callable[[str | None], str]] | None = None
    """A function that rebuilds its rate card, from `--from` if that is given, and returns a summary to print."""

    @property
    def short_name(self) -> str:
        return self.aliases[0] if self.aliases else self.name

    def load(self, reference: Lazy[T]) -> T:
        """Load a part of this target. If that needs the SDK and it is missing, the error says how to install it."""
        try:
            return reference.load()
        except ModuleNotFoundError as error:
            if self.sdk and (error.name or "").partition(".")[0] == self.sdk.module:
                raise self._missing(self.sdk) from None
            raise

    @property
    def has_sdk(self) -> bool:
        from importlib.util import find_spec

        return self.sdk is None or find_spec(self.sdk.module) is not None

    def require_sdk(self) -> None:
        if self.sdk and not self.has_sdk:
            raise self._missing(self.sdk)

    def _missing(self, sdk: Sdk) -> SkyiacError:
        message = f"the target {self.name} needs the Python package {sdk.module}, which is not installed"
        return SkyiacError("missing-sdk", message, f"pip install 'skyiac[{sdk.extra}]'")
