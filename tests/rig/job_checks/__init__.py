"""What must hold for jobs on every target. Each `check_*` takes a user, and an idle cluster of one node."""

import importlib
import pkgutil


def all_checks():
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return [check for module in modules for name, check in vars(module).items() if name.startswith("check_")]
