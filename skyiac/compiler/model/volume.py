"""A volume file: storage that outlives clusters."""

from collections.abc import Iterator
from typing import Annotated, Any, cast

from skyiac.compiler.model.base import REQUIRED, Model, ModelT, key, with_fields
from skyiac.compiler.model.infra import INFRA_FORMS, Infra, InfraText
from skyiac.compiler.model.values import Name, Texts, VolumeGib, choice
from skyiac.targets import all_specs


def _clouds_of_type() -> dict[str, list[str]]:
    clouds: dict[str, list[str]] = {}
    for spec in all_specs():
        for volume_type in spec.volume_types:
            clouds.setdefault(volume_type, []).append(spec.name)
    return clouds


CLOUDS_OF_TYPE = _clouds_of_type()
VolumeType = Annotated[str, choice(tuple(CLOUDS_OF_TYPE))]

# Stored plans hold a digest of the `repr` of an inline volume's config, which lists these keys in this order.
_DIGESTED_KEYS = ("storage_class_name", "namespace", "access_mode", "host_path", "disk_type", "cleanup_on_deletion")


def _config_fields() -> dict[str, tuple[Any, Any]]:
    models = (reference.load() for spec in all_specs() for reference in spec.volume_config)
    fields = {name: (field.annotation, field) for model in models for name, field in model.model_fields.items()}
    return {name: fields[name] for name in (*_DIGESTED_KEYS, *fields)}


@with_fields(_config_fields())
class VolumeConfig(Model):
    """Settings of a volume's type."""

    tolerant = True

    def view(self, model: type[ModelT]) -> ModelT:
        """Return the keys that one of the models in `TargetSpec.volume_config` declares, as that model."""
        given = self.model_fields_set & model.model_fields.keys()
        values = {name: value for name, value in self if name in given}
        return cast(ModelT, model.model_construct(**values).located(self.node))

    def __repr_args__(self) -> Iterator[tuple[str, Any]]:
        """List a later target's key only if it is set, so that adding a target changes no digest."""
        return ((name, value) for name, value in self if name in _DIGESTED_KEYS or name in self.model_fields_set)


class VolumeSpec(Model):
    """Storage that outlives clusters."""

    name: Name = key("The name by which tasks mount it.", REQUIRED)
    type: VolumeType = key("The kind of storage, which fixes the cloud.", REQUIRED)
    infra: InfraText = key(f"Where it lives: {INFRA_FORMS}.", Infra())
    """Once the file is checked, `infra.cloud` is always set."""
    size: VolumeGib | None = key("Such as `100Gi`. A plain directory does not need one, and does not enforce it.")
    use_existing: bool = key("Borrow what exists under this name; skyiac never changes or deletes it.", False)
    labels: dict[str, str] = key("Labels for the volume.", {})
    config: VolumeConfig = key("Settings of the volume's type.", VolumeConfig.model_construct())
    extends: Texts = key("Files whose keys go under this one's, as in a task.", (), repr=False)
    renamed_from: Name | None = key("An earlier name. The stack moves, and the data stays where it is.")
