import subprocess
import sys

LIST_PACKAGES_THAT_IMPORT_THEIR_OWN_MODULES = """
import pkgutil, sys

class Observer:
    def find_spec(self, name, *_):
        for package in {name.rsplit(".", depth)[0] for depth in range(1, name.count(".") + 1)}:
            if package.startswith("skyiac") and sys.modules[package].__spec__._initializing:
                print(package)

sys.meta_path.insert(0, Observer())
import skyiac
list(pkgutil.walk_packages(skyiac.__path__, "skyiac."))
"""


def test_a_package_does_not_import_its_own_modules():
    """Python locks a module before its package, and such a package takes the two locks in the other order.

    Two threads then deadlock, which Python resolves by giving one of them a half-run module.
    """
    found = subprocess.check_output([sys.executable, "-c", LIST_PACKAGES_THAT_IMPORT_THEIR_OWN_MODULES], text=True)

    assert set(found.split()) == {"skyiac", "skyiac.targets"}  # These are loaded before any thread starts.
