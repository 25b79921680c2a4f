"""The object stores that a task can name. A store that belongs to one cloud is declared by that cloud's target."""

from collections.abc import Iterable

from skyiac.errors import SkyiacError
from skyiac.targets import all_specs
from skyiac.targets.spec import BucketStore

_S3 = BucketStore("s3", "s3", ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"), r"AWS_\w+")
_R2 = BucketStore("r2", "r2", ("R2_ACCESS_KEY_ID", "R2_SECRET_ACCESS_KEY"), r"R2_\w+")
STORES = {store.name: store for store in (_S3, _R2, *(store for spec in all_specs() for store in spec.stores))}
"""The stores that nodes can reach, by name."""

# SkyPilot's other stores, which a file may name and skyiac cannot reach. Azure's URLs have no scheme of their own.
_OTHER_SCHEMES = {"cos": "ibm", "oci": "oci", "cw": "coreweave", "vastdata": "vastdata", "hf": "hf"}
STORE_OF_SCHEME = {store.scheme: name for name, store in STORES.items()} | _OTHER_SCHEMES
STORE_NAMES = tuple(dict.fromkeys((*STORES, "azure", *_OTHER_SCHEMES.values())))


def with_access_hint(error: SkyiacError, stores: Iterable[str]) -> SkyiacError:
    """Returns `error`, saying how to give credentials for `stores` if one of them refused access."""
    if error.hint or error.code != "bucket-refused":
        return error
    keys = ", or ".join(dict.fromkeys(" and ".join(STORES[name].credential_variables) for name in stores))
    own = "send your own with `buckets: {send_credentials: true}` in SKYIAC_HOME/config.yaml"
    return SkyiacError(error.code, error.message, f"give the task {keys} under `secrets`, or {own}")
