"""A shared filesystem."""

from nebius.api.nebius.compute import v1 as compute
from pydantic import BaseModel, Field

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.targets.nebius.api.cloud import Cloud, connect
from skyiac.targets.nebius.api.credentials import Account
from skyiac.targets.nebius.compile.layout import OWNER_LABEL
from skyiac.targets.nebius.provider.owned import Owned, lost_labels, relabel

_ID_PREFIX = "computefilesystem-"


class FilesystemInputs(BaseModel):
    account: Account
    region: str
    project: str | None = None
    name: str
    """The name. For one that is borrowed or adopted, it may be the id."""
    label: str
    size_gib: int | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    borrowed: bool = False
    adopt: bool = False

    def within(self, project_id: str) -> Owned:
        return Owned(account=self.account, project_id=project_id, name=self.name, label=self.label)


class FilesystemOutputs(Outputs):
    filesystem_id: str
    project_id: str
    is_own: bool
    """Whether skyiac owns it. No later edit makes a borrowed one skyiac's to change or delete."""


class Filesystem(Resource[FilesystemInputs, FilesystemOutputs]):
    inputs = FilesystemInputs
    outputs = FilesystemOutputs
    replace_on = frozenset({"region", "name", "label"})
    ignored = frozenset({"adopt"})

    def create(self, inputs: FilesystemInputs) -> FilesystemOutputs:
        with connect(inputs.account) as cloud:
            owned = inputs.within(cloud.project_in(inputs.region, inputs.project))
            if inputs.borrowed or inputs.adopt:
                found = _existing(cloud, owned)
                filesystem_id = found.metadata.id
                if not inputs.borrowed:
                    _reconcile(cloud, found, {}, inputs)
            else:
                filesystem_id = self._make(cloud, owned, inputs)
        return FilesystemOutputs(filesystem_id=filesystem_id, project_id=owned.project_id, is_own=not inputs.borrowed)

    def read(self, inputs: FilesystemInputs, outputs: FilesystemOutputs) -> FilesystemOutputs | None:
        with connect(inputs.account) as cloud:
            found = inputs.within(outputs.project_id).find(cloud, cloud.filesystems, outputs.filesystem_id)
        if found is None:
            return None
        fault = None
        if found.status.state.name == "ERROR":
            fault = f"Nebius reports it as broken: {found.status.state_description}"
        elif outputs.is_own and not inputs.borrowed:
            resized = _size_gib(found) != inputs.size_gib and f"it has {_size_gib(found)} GiB, not {inputs.size_gib}"
            fault = resized or lost_labels(found, inputs.labels | {OWNER_LABEL: inputs.label})
        return outputs.model_copy(update={"fault": fault})

    def update(self, old: FilesystemInputs, outputs: FilesystemOutputs, new: FilesystemInputs) -> FilesystemOutputs:
        if new.project not in (None, outputs.project_id):
            message = f"the filesystem {new.name} is in {outputs.project_id}, and cannot move to {new.project}"
            raise SkyiacError("wrong-project", message, "make another volume there, and copy the data to it")
        if new.borrowed:
            return outputs
        if not (outputs.is_own or new.adopt):
            hint = "keep `use_existing: true`, or run `skyiac volumes forget` and then `skyiac volumes import`"
            raise SkyiacError("volume-borrowed", f"the filesystem {new.name} is borrowed, and is never changed", hint)
        with connect(new.account) as cloud:
            found = _existing(cloud, new.within(outputs.project_id).model_copy(update={"name": outputs.filesystem_id}))
            _reconcile(cloud, found, old.labels, new)
        return outputs.model_copy(update={"is_own": True})

    def delete(self, inputs: FilesystemInputs, outputs: FilesystemOutputs | None) -> None:
        if inputs.borrowed or (outputs and not outputs.is_own):
            return
        with connect(inputs.account) as cloud:
            owned = inputs.within(outputs.project_id if outputs else cloud.project_in(inputs.region, inputs.project))
            found = owned.find(cloud, cloud.filesystems, outputs.filesystem_id if outputs else None)
            if found is None or found.metadata.labels.get(OWNER_LABEL) not in (None, inputs.label):
                return  # Gone, or another stack has imported it.
            if attached := [*found.status.read_write_attachments, *found.status.read_only_attachments]:
                names = [vm.metadata.name if (vm := cloud.instances.get(each)) else each for each in attached]
                message = f"the filesystem {inputs.name} is attached to {', '.join(names)}"
                raise SkyiacError("volume-in-use", message, "delete those VMs, or detach it from them")
            owned.remove(cloud, cloud.filesystems, found.metadata.id)

    def _make(self, cloud: Cloud, owned: Owned, inputs: FilesystemInputs) -> str:
        try:
            found = owned.leftover(cloud.filesystems)
        except SkyiacError as error:
            if error.code != "name-taken":
                raise
            hint = "take it over with `skyiac volumes import FILE`, borrow it with `use_existing: true`, or rename"
            raise SkyiacError("volume-exists", error.message, hint) from None
        if found:
            _reconcile(cloud, found, {}, inputs)
            return found.metadata.id
        self.context.report("creating the filesystem")
        spec = compute.FilesystemSpec(
            size_gibibytes=inputs.size_gib, type=compute.FilesystemSpec.FilesystemType.NETWORK_SSD
        )
        try:
            return cloud.filesystems.create(owned.metadata(inputs.labels), spec)
        except SkyiacError:
            owned.remove(cloud, cloud.filesystems, None)  # A failed creation is not recorded, so nothing else would.
            raise


def _existing(cloud: Cloud, owned: Owned) -> compute.Filesystem:
    by_id = owned.name.startswith(_ID_PREFIX)
    found = cloud.filesystems.get(owned.name) if by_id else cloud.filesystems.named(owned.project_id, owned.name)
    if found and found.metadata.parent_id == owned.project_id and (found := cloud.filesystems.wait_until_idle(found)):
        return found
    hint = "check its name, and the region in `infra`"
    raise SkyiacError("volume-missing", f"there is no filesystem {owned.name} in {owned.project_id}", hint)


def _reconcile(cloud: Cloud, found: compute.Filesystem, old_labels: dict[str, str], new: FilesystemInputs) -> None:
    has, wanted = _size_gib(found), new.size_gib or 0
    if wanted < has:
        message = f"the filesystem {new.name} has {has} GiB, and only grows"
        raise SkyiacError("cannot-shrink", message, f"write `size: {has}Gi`")
    if relabel(found, old_labels, new.labels | {OWNER_LABEL: new.label}) or wanted > has:
        found.spec.size_gibibytes = wanted
        cloud.filesystems.update(found)


def _size_gib(filesystem: compute.Filesystem) -> int:
    return -(-filesystem.status.size_bytes // 2**30)
