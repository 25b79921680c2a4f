"""A stand-in for a future target. Its name is a Python keyword, and its SDK is not installed."""

from skyiac.targets.spec import Lazy, Sdk, TargetSpec

SPEC = TargetSpec(
    name="lambda",
    config=Lazy("tests.targets.stand_in.config:LambdaConfig"),
    compiler=Lazy("tests.targets.stand_in.compile:TARGET"),
    discovery=Lazy("tests.targets.stand_in.discover:DISCOVERY"),
    resources=Lazy("tests.targets.stand_in.sdk_user:RESOURCES"),
    plugin_resources={"skyiac:lambda:Instance": Lazy("tests.targets.stand_in.sdk_user:Instance")},
    sdk=Sdk(module="sdk_that_is_not_installed", extra="lambda"),
    aliases=("lambdalabs",),
    volume_types={"lambda-filesystem": ["tier"]},
    volume_config=[Lazy("tests.targets.stand_in.config:FilesystemConfig")],
    transports={"lambda-tunnel": Lazy("tests.targets.stand_in.sdk_user:connect")},
)
