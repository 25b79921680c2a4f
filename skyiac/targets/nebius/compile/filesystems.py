"""Shared filesystems: those that the config borrows, named volumes, and those that end with their cluster."""

import hashlib
import posixpath
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from skyiac.compiler.diagnostics import Diagnostics, InvalidInputError, Related, Span, did_you_mean, listed
from skyiac.compiler.model.mounts import InlineVolume, NamedVolume
from skyiac.compiler.plan import Cost, Location
from skyiac.compiler.targets import LoweredVolume, VolumeRequest
from skyiac.targets.common.compile.boot.script import SharedFilesystem
from skyiac.targets.common.compile.vm.names import resource_name
from skyiac.targets.common.compile.volumes import check_growth, note_unused_settings
from skyiac.targets.nebius.compile.layout import (
    OWNER_LABEL,
    FilesystemLayout,
    NebiusFacts,
    Request,
    Share,
    account_of,
    settings_in,
)
from skyiac.targets.nebius.compile.rates import REGIONS, storage_hourly
from skyiac.targets.nebius.config import NebiusConfig

_LARGEST_GIB = 104_857_600


class _Use(NamedTuple):
    share: Share
    """The share, which has no tag yet."""
    path: str
    span: Span
    read_only: bool = False
    sub_path: str | None = None


def lower_shares(request: Request, region: str, diagnostics: Diagnostics) -> tuple[list[Share], list[SharedFilesystem]]:
    uses: dict[str, list[_Use]] = {}
    taken: dict[str, Span] = {}
    for use in (*_configured(request, region, diagnostics), *_of_task(request, diagnostics)):
        if (first := taken.setdefault(posixpath.normpath(use.path), use.span)) is not use.span:
            message = f"two filesystems are mounted at `{use.path}`"
            diagnostics.error(use.span, "conflict", message, "move one of them", Related(first, "the other is here"))
        own = use.share.own
        uses.setdefault(own.name if own else use.share.canonical(), []).append(use)

    shares, mounts = [], []
    for key, its_uses in sorted(uses.items()):
        # How it is mounted counts too: a new tag restarts the nodes, so that no old mount stays.
        how = sorted((use.path, use.read_only, use.sub_path or "") for use in its_uses)
        tag = "skyiac-" + hashlib.sha256(repr((key, how)).encode()).hexdigest()[:24]
        shares.append(its_uses[0].share.model_copy(update={"tag": tag}))
        mounts += [SharedFilesystem(use.path, tag, use.read_only, use.sub_path) for use in its_uses]
    return shares, mounts


def regions_with_filesystems(request: Request) -> list[str]:
    return [
        region
        for region, settings in request.config.section(NebiusConfig).region_configs.items()
        if settings.filesystems
    ]


def inline_hourly(request: Request) -> float:
    return sum(
        storage_hourly("filesystem", each.size) for each in request.task.volumes if isinstance(each, InlineVolume)
    )


def check_inline_volumes(request: Request, problems: Diagnostics) -> None:
    for volume in request.task.volumes:
        if isinstance(volume, InlineVolume):
            if volume.type not in (None, "nebius-filesystem"):
                message = f"a `{volume.type}` volume cannot live on Nebius"
                problems.error(volume.span("type"), "does-not-fit", message, "leave `type` out")
            _check_size(volume.size, volume.span("size"), problems)


def lower_filesystem(request: VolumeRequest[NebiusFacts], diagnostics: Diagnostics) -> LoweredVolume:
    spec, settings = request.spec, request.config.section(NebiusConfig)
    region = spec.infra.region
    if region is None:
        message = "a filesystem lies in one region, and fixes that of each cluster that mounts it"
        raise InvalidInputError.at(spec.span("infra"), "missing-key", message, "write `infra: nebius/eu-north1`")
    check_place(region, spec.infra.zone, spec.span("infra"), spec.span("infra"), diagnostics)
    _check_size(spec.size or 0, spec.span("size"), diagnostics)
    check_labels(spec.labels, spec.span("labels", OWNER_LABEL), diagnostics)
    location = Location(cloud="nebius", region=region)
    check_growth(request, location, diagnostics)
    note_unused_settings(spec, diagnostics, has_labels=not spec.use_existing)
    layout = FilesystemLayout(
        account=account_of(settings),
        project=settings_in(settings, region).project_id,
        name=request.name if spec.use_existing else resource_name(request.name),
        size_gib=spec.size,
        labels=spec.labels,
    )
    cost = Cost(hourly=spec.size and storage_hourly("filesystem", spec.size))
    return LoweredVolume(location, cost, spec.use_existing, layout)


def check_place(region: str | None, zone: str | None, region_at: Span, zone_at: Span, problems: Diagnostics) -> None:
    if region and region not in REGIONS:
        hint = did_you_mean(region, REGIONS) or f"it has {listed(REGIONS, 'and')}"
        problems.error(region_at, "unknown-region", f"Nebius has no region `{region}`", hint)
    if zone:
        problems.error(zone_at, "unknown-zone", "Nebius has no zones", f"write `infra: nebius/{region or 'REGION'}`")


def check_labels(labels: Mapping[str, str], owner_at: Span, problems: Diagnostics) -> None:
    if OWNER_LABEL in labels:
        problems.error(owner_at, "invalid-label", f"skyiac sets the label `{OWNER_LABEL}` itself", "use another key")


def _check_size(size_gib: int, span: Span, problems: Diagnostics) -> None:
    if size_gib > _LARGEST_GIB:
        problems.error(span, "invalid-value", f"a Nebius filesystem holds at most {_LARGEST_GIB} GiB", "ask for less")


def _configured(request: Request, region: str, diagnostics: Diagnostics) -> Iterator[_Use]:
    settings = request.config.section(NebiusConfig)
    if (elsewhere := regions_with_filesystems(request)) and region not in elsewhere:
        span = request.config.span("nebius", "region_configs", elsewhere[0], "filesystems")
        diagnostics.note(span, "ignored-key", f"these filesystems are not mounted, since the cluster is in {region}")
    listed_at: dict[str, Span] = {}
    for number, filesystem in enumerate(settings_in(settings, region).filesystems, 1):
        span = request.config.span("nebius", "region_configs", region, "filesystems", number - 1)
        if (first := listed_at.setdefault(filesystem.filesystem_id, span)) is not span:
            message = f"the filesystem {filesystem.filesystem_id} is listed twice"
            diagnostics.error(span, "conflict", message, "remove one", Related(first, "first here"))
        path = filesystem.mount_path or f"/mnt/filesystem-skypilot-{number}"
        if not path.startswith(("/", "~/")) or not posixpath.normpath(path).strip("/~"):
            message = "`mount_path` must start with `/` or `~/`, and name a directory below that"
            diagnostics.error(filesystem.span("mount_path"), "invalid-path", message, "write `/mnt/NAME`")
        if read_only := filesystem.attach_mode == "READ_ONLY":
            message = "Nebius attaches filesystems only for writing, so the nodes themselves mount this one read-only"
            diagnostics.note(filesystem.span("attach_mode"), "read-only-in-guest", message, "`sudo` can undo that")
        yield _Use(Share(tag="", filesystem_id=filesystem.filesystem_id), path, span, read_only)


def _of_task(request: Request, diagnostics: Diagnostics) -> Iterator[_Use]:
    settings = request.config.section(NebiusConfig)
    for volume in request.task.volumes:
        span = request.task.span("volumes", volume.path)
        if isinstance(volume, NamedVolume):
            share = Share(tag="", volume=request.volumes[volume.name].physical_name)
            yield _Use(share, volume.path, span, sub_path=volume.sub_path)
            continue
        check_labels(volume.labels, volume.span("labels", OWNER_LABEL), diagnostics)
        name = "fs-" + hashlib.sha256(volume.path.encode()).hexdigest()[:8]
        own = FilesystemLayout(account=account_of(settings), name=name, size_gib=volume.size, labels=volume.labels)
        yield _Use(Share(tag="", own=own), volume.path, span)
