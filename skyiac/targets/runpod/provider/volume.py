"""A network volume."""

from pydantic import BaseModel

from skyiac.errors import SkyiacError
from skyiac.provider.resource import Outputs, Resource
from skyiac.targets.runpod.api.client import Api, Json, connect
from skyiac.targets.runpod.api.volumes import LABELLED, pods_mounting, volumes_called


class VolumeInputs(BaseModel):
    name: str
    """The name. For one that is borrowed or adopted, it may be the id."""
    label: str
    data_centre: str
    size_gb: int | None = None
    borrowed: bool = False
    adopt: bool = False

    @property
    def own_name(self) -> str:
        return f"{self.name}-{self.label}"


class VolumeOutputs(Outputs):
    volume_id: str
    key_digest: str
    is_own: bool
    """Whether skyiac owns it. No later edit makes a borrowed one skyiac's to change or delete."""


class NetworkVolume(Resource[VolumeInputs, VolumeOutputs]):
    inputs = VolumeInputs
    outputs = VolumeOutputs
    replace_on = frozenset({"name", "label", "data_centre"})
    ignored = frozenset({"adopt"})

    def create(self, inputs: VolumeInputs) -> VolumeOutputs:
        with connect() as api:
            same_name = volumes_called(api, inputs.name, inputs.data_centre)
            if inputs.borrowed or inputs.adopt:
                found = _only(same_name, inputs)
            elif not_owned := [each["name"] for each in same_name if each["name"] != inputs.own_name]:
                message = f"the volume {not_owned[0]} exists in {inputs.data_centre}, and this stack did not make it"
                hint = "take it over with `skyiac volumes import FILE`, borrow it with `use_existing: true`, or rename"
                raise SkyiacError("volume-exists", message, hint)
            else:
                body = {"name": inputs.own_name, "size": inputs.size_gb, "dataCenter": inputs.data_centre}
                found = api.volumes.create_once(body | {"type": "STANDARD"})  # The default may cost more.
                if found["dataCenter"] != inputs.data_centre:
                    message = f"this stack's volume {found['name']} is still in {found['dataCenter']}"
                    raise SkyiacError("volume-exists", message, "name that data centre, or delete the volume there")
            if not inputs.borrowed:
                _reconcile(api, found, inputs)
        return VolumeOutputs(volume_id=found["id"], key_digest=api.key_digest, is_own=not inputs.borrowed)

    def read(self, inputs: VolumeInputs, outputs: VolumeOutputs) -> VolumeOutputs | None:
        with connect() as api:
            found = self._find(api, outputs)
        if found is None:
            return None
        differs = outputs.is_own and not inputs.borrowed and found["size"] != inputs.size_gb
        fault = f"it has {found['size']} GB, not {inputs.size_gb}" if differs else None
        return outputs.model_copy(update={"fault": fault})

    def update(self, old: VolumeInputs, outputs: VolumeOutputs, new: VolumeInputs) -> VolumeOutputs:
        if new.borrowed:
            return outputs
        if not (outputs.is_own or new.adopt):
            hint = "keep `use_existing: true`, or run `skyiac volumes forget` and then `skyiac volumes import`"
            raise SkyiacError("volume-borrowed", f"the volume {new.name} is borrowed, and is never changed", hint)
        with connect() as api:
            found = self._find(api, outputs)
            _reconcile(api, _only([found] if found else [], new), new)
        return outputs.model_copy(update={"is_own": True})

    def delete(self, inputs: VolumeInputs, outputs: VolumeOutputs | None) -> None:
        if inputs.borrowed or (outputs and not outputs.is_own):
            return
        with connect() as api:
            found = [self._find(api, outputs)] if outputs else api.volumes.named(inputs.own_name)
            for volume in filter(None, found):
                if _belongs_to_another_stack(volume, inputs):
                    self.context.notify(f"the volume {volume['name']} is left, since another stack has imported it")
                    continue
                if pods := pods_mounting(api, volume["id"]):
                    message = f"the volume {inputs.name} is in use by the pods {', '.join(pods)}"
                    raise SkyiacError("volume-in-use", message, "end them first")
                api.volumes.delete(volume["id"])

    def _find(self, api: Api, known: VolumeOutputs) -> Json | None:
        found = api.volumes.get(known.volume_id)
        if found is None and api.key_digest != known.key_digest:
            self.context.notify(f"another API key made the volume {known.volume_id}: in another account it bills on")
        return found


def _only(volumes: list[Json], inputs: VolumeInputs) -> Json:
    if not volumes:
        message = f"there is no volume {inputs.name} in {inputs.data_centre}"
        raise SkyiacError("volume-missing", message, "check its name, and the data centre in `infra`")
    if len(volumes) > 1:
        message = f"several volumes in {inputs.data_centre} are called {inputs.name}"
        hint = f"write the id of one as `name`: {', '.join(sorted(volume['id'] for volume in volumes))}"
        raise SkyiacError("volume-ambiguous", message, hint)
    return volumes[0]


def _reconcile(api: Api, found: Json, inputs: VolumeInputs) -> None:
    has, wanted = found["size"], inputs.size_gb or 0
    if wanted < has:
        raise SkyiacError(
            "cannot-shrink", f"the volume {inputs.name} has {has} GB, and only grows", f"write `size: {has}GB`"
        )
    if wanted > has:
        api.volumes.update(found["id"], {"size": wanted})
    if inputs.adopt and _belongs_to_another_stack(
        found, inputs
    ):  # Under its old label it would be listed as an orphan.
        stem = found["name"].rpartition("-")[0] if inputs.name == found["id"] else inputs.name
        api.volumes.update(found["id"], {"name": f"{stem}-{inputs.label}"})


def _belongs_to_another_stack(volume: Json, inputs: VolumeInputs) -> bool:
    labelled = LABELLED.fullmatch(volume["name"])
    return labelled is not None and labelled["label"] != inputs.label
