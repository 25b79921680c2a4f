"""Reads what only Nebius's logs tell of a VM. If they cannot be read, each function returns a safe default."""

import time
from contextlib import suppress

from nebius.api.nebius.compute import v1 as compute

from skyiac.errors import SkyiacError
from skyiac.targets.common.api import backoff
from skyiac.targets.common.compile.console import HOST_KEY_PREFIX, host_key_in
from skyiac.targets.nebius.api.cloud import Cloud
from skyiac.targets.nebius.api.serial import last_line

_BOOT_SECONDS = 600  # A machine with eight GPUs takes minutes to reach cloud-init.
_SILENT_SECONDS = 90
_PEOPLE = ("tenantuseraccount-", "useraccount-")


def printed_host_keys(cloud: Cloud, vm: compute.Instance) -> list[str]:
    """Wait for a VM's host keys on its console.

    A kernel writes there at once, so a log that stays empty is not waited for.
    """
    place, began = (vm.metadata.parent_id, vm.metadata.id), time.monotonic()
    with suppress(SkyiacError):
        for _ in backoff.tries(_BOOT_SECONDS):
            if line := last_line(cloud, *place, HOST_KEY_PREFIX):
                return list(filter(None, [host_key_in(line)]))
            is_silent = time.monotonic() - began >= _SILENT_SECONDS and not last_line(cloud, *place)
            if is_silent or not _is_running(cloud, vm):
                break
    return []


def was_stopped_by_a_person(cloud: Cloud, vm: compute.Instance) -> bool:
    """Return whether a user stopped the VM.

    A stop by a service account does not count, since Nebius itself acts as one.
    """
    try:
        last = cloud.instances.last_operation(vm)
    except SkyiacError as error:
        if error.code == "service-unavailable":
            raise
        return False
    return bool(last and last.request.type_url.endswith(".StopInstanceRequest") and last.created_by.startswith(_PEOPLE))


def _is_running(cloud: Cloud, vm: compute.Instance) -> bool:
    now = cloud.instances.get(vm.metadata.id)
    return bool(now and now.status.state == compute.InstanceStatus.InstanceState.RUNNING)
