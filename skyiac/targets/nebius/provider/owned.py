"""Tells a stack's own resources from others, and a deleted resource from one that these credentials cannot see."""

from collections.abc import Mapping
from typing import Any, TypeVar

from nebius.api.nebius.common.v1 import ResourceMetadata
from pydantic import BaseModel

from skyiac.errors import SkyiacError
from skyiac.targets.nebius.api.calls import Collection
from skyiac.targets.nebius.api.cloud import Cloud
from skyiac.targets.nebius.api.credentials import Account
from skyiac.targets.nebius.compile.layout import OWNER_LABEL

ItemT = TypeVar("ItemT")

IDENTITY = frozenset({"project_id", "name", "label"})


class Owned(BaseModel):
    account: Account
    project_id: str
    name: str
    label: str

    def metadata(self, labels: Mapping[str, str] | None = None) -> ResourceMetadata:
        marked = {**(labels or {}), OWNER_LABEL: self.label}
        return ResourceMetadata(parent_id=self.project_id, name=self.name, labels=marked)

    def owns(self, item: Any) -> bool:
        return bool(item.metadata.labels.get(OWNER_LABEL) == self.label)

    def leftover(self, collection: Collection[ItemT]) -> ItemT | None:
        """Return what an earlier attempt created. A resource of that name that the stack does not own is an error."""
        found = collection.named(self.project_id, self.name)
        if found and not self.owns(found):
            message = f"the {collection.noun} {self.name} exists in {self.project_id}, and this stack did not make it"
            raise SkyiacError("name-taken", message, "rename one of the two")
        return found and collection.wait_until_idle(found)

    def find(self, cloud: Cloud, collection: Collection[ItemT], known_id: str | None) -> ItemT | None:
        """Find the resource by its stored id, or by name if its creation was interrupted. None means provably gone."""
        found = collection.get(known_id) if known_id else collection.named(self.project_id, self.name)
        if found is None:
            cloud.project(self.project_id)  # Another tenant's credentials find nothing either.
        return found if found and (known_id or self.owns(found)) else None

    def remove(self, cloud: Cloud, collection: Collection[ItemT], known_id: str | None) -> None:
        if (found := self.find(cloud, collection, known_id)) and (found := collection.wait_until_idle(found)):
            collection.delete(found)


def relabel(item: Any, old: Mapping[str, str], new: Mapping[str, str]) -> bool:
    """Set an item's labels, and return whether that changed anything. Labels that others have added stay."""
    before = dict(item.metadata.labels)
    item.metadata.labels = after = {key: value for key, value in before.items() if key not in old} | dict(new)
    return after != before


def lost_labels(item: Any, wanted: Mapping[str, str]) -> str | None:
    lost = [key for key, value in wanted.items() if item.metadata.labels.get(key) != value]
    return f"its label {', '.join(lost)} was changed or removed" if lost else None
