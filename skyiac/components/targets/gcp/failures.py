"""Reads Google's errors, which reach skyiac only as the text that its provider prints."""

import re

from skyiac.components.targets.base import Scope, ShortageError
from skyiac.errors import SkyiacError
from skyiac.loader.targets.gcp.account import LOG_IN

_HINTS = {
    "no-quota": "ask for more at https://console.cloud.google.com/iam-admin/quotas",
    "no-capacity": "another zone, region or machine may have room",
}

# Each pattern, with the code, the message and the hint that its groups fill in. The first that matches counts.
_FATAL = (
    (
        r"could not find default credentials|invalid_grant|invalid_rapt|invalid authentication credentials",
        "no-credentials", "Google does not accept this machine's credentials", LOG_IN,
    ),
    (
        r"(?s)has not been used in project (\S+) before or it is disabled.*?apis/api/([a-z.]+)",
        "api-disabled", "{1} is not enabled in the project {0}", "run `gcloud services enable {1} --project {0}`",
    ),
    (
        r"(?i)billing (?:account .{0,80}is (?:disabled|not found)|must be enabled|to be enabled)",
        "billing-disabled", "the project has no active billing account",
        "link one at https://console.cloud.google.com/billing",
    ),
    (
        r"does not have access to service account '([^']+)'",
        "permission-denied", "your account may not give nodes the service account {0}",
        "ask for roles/iam.serviceAccountUser on it, or set `gcp.remote_identity: none`",
    ),
    (
        r"(?:Required|Permission) '((compute|tpu)\.[\w.]+)'|does not have ((storage)\.[\w.]+) access",
        "permission-denied", "your account lacks the permission {0}",
        "ask for roles/{1}.admin in the project; a bucket of that name may also be a stranger's",
    ),
    (
        r"constraints/compute\.vmExternalIpAccess",
        "policy-violation", "your organisation allows VMs no public address",
        "set `gcp.use_internal_ips: true`, with `gcp.ssh_proxy_command` if this machine is outside the network",
    ),
    (
        r"The resource 'projects/([^/']+)/global/networks/([^']+)' was not found",
        "unknown-network", "the project {0} has no network `{1}`", "name one with `gcp.vpc_name`",
    ),
    (
        r"Subnetwork should be specified for custom subnetmode network",
        "unknown-network", "the network has subnets of its own making", "name one with `gcp.subnet_names`",
    ),
    (
        r"disks/([^'/]+)' is already being used by '\S+/([^'/]+)'",
        "disk-in-use", "the disk `{0}` is attached to {1}",
        "end that cluster first, or mount the disk `read_only` in both",
    ),
)  # fmt: skip
_SHORTAGES: tuple[tuple[str, str, Scope, str], ...] = (
    (r"Quota '(\w+)' exceeded\.\s+Limit: (\d+)\S* globally", "no-quota", "cloud", "the project's quota {0} is {1}"),
    (r"Quota '(\w+)' exceeded\.\s+Limit: (\d+)\S* in region", "no-quota", "region", "the region's quota {0} is {1}"),
    (r"Quota (?:limit )?'(\w+)' (?:has been )?exceeded", "no-quota", "zone", "the quota {0} is used up"),
    (
        r"(?i)RESOURCE_POOL_EXHAUSTED|does not have enough resources|is currently unavailable in|no more capacity"
        r"|insufficient capacity|reservation.{0,200} does not have (?:enough )?available resources",
        "no-capacity", "zone", "Google has no such machine free",
    ),
    (
        r"(?i)machine type with name '\S+' does not exist|acceleratorTypes/\S+' was not found",
        "no-capacity", "zone", "the zone does not have the machine",
    ),
    (
        r"constraints/gcp\.resourceLocations|Permission denied on 'locations/",
        "no-capacity", "region", "the project may not use the region",
    ),
)  # fmt: skip


def explain(error: SkyiacError) -> SkyiacError:
    for pattern, code, message, hint in _FATAL:
        if groups := _groups(pattern, error.message):
            return SkyiacError(code, message.format(*groups), hint.format(*groups))
    for pattern, code, scope, message in _SHORTAGES:
        if groups := _groups(pattern, error.message):
            return ShortageError(code, message.format(*groups), _HINTS[code], scope)
    return error


def _groups(pattern: str, text: str) -> list[str] | None:
    """Those that took part, and after them the whole match."""
    found = re.search(pattern, text)
    return [*filter(None, found.groups()), found[0]] if found else None
