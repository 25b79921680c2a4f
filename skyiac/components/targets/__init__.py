"""Each target's resources. `base.TargetResources` says what a module here must do; its SDK loads only with it."""

from importlib import import_module

from skyiac.components.targets.base import TargetResources


def resources_for(cloud: str) -> TargetResources:
    resources: TargetResources = import_module(f"{__name__}.{cloud}").RESOURCES
    return resources
