"""What must hold for jobs on every target. Each `check_*` takes a user, and an idle cluster of one node."""

import importlib
import pkgutil


def all_checks(*, with_generic):
    """A generic module is one whose checks depend on neither the node nor the way to it."""
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    chosen = (module for module in modules if with_generic or not getattr(module, "IS_GENERIC", False))
    return [check for module in chosen for name, check in vars(module).items() if name.startswith("check_")]
