"""Code that several targets share, and references to it for their specs."""

from typing import Any

from skyiac.targets.spec import Lazy

VM_RESOURCES: dict[str, Lazy[Any]] = {
    "skyiac:vm:Key": Lazy("skyiac.targets.common.provider.key:Key"),
    "skyiac:vm:Login": Lazy("skyiac.targets.common.provider.login:Login"),
}
SHARING_CONFIG: Lazy[Any] = Lazy("skyiac.targets.common.config:SharingConfig")
HOST_PATH_CONFIG: Lazy[Any] = Lazy("skyiac.targets.common.config:HostPathConfig")
