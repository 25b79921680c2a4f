"""The data of a cluster's Secrets, which no plan holds."""

import base64
import json
from collections.abc import Mapping

import pulumi

from skyiac.compiler.plan import Plan
from skyiac.compiler.webhooks import NOTIFY_URL
from skyiac.components.targets import Json, ResourceOwner
from skyiac.targets.kubernetes.compile import startup
from skyiac.targets.kubernetes.compile.workload import REGISTRY_LOGIN
from skyiac.targets.kubernetes.resources.objects import Objects


def secret_data(plan: Plan, owner: ResourceOwner, objects: Objects) -> Json:
    """Return the data of each Secret, by the suffix of its name."""
    keys = objects.plugin("Keys", "keygen", {}, "peers", "vault")
    own: dict[str, pulumi.Input[str]] = {"peers.pem": keys.output("peers"), "vault.key": keys.output("vault")}
    own[startup.owner_file(owner.label)] = owner.label
    secrets = {name: owner.secrets[name] for name in plan.secrets if name != NOTIFY_URL}  # Jobs can read these.
    data = {"-keys": _encoded(own), "-secrets": _encoded(secrets)}
    values = {name: value for job in plan.jobs for name, value in job.envs.items()} | secrets
    if values.keys() >= set(REGISTRY_LOGIN):
        login = pulumi.Output.all(*(values[name] for name in REGISTRY_LOGIN)).apply(lambda each: _docker_config(*each))
        data["-registry"] = _encoded({".dockerconfigjson": login})
    return data


def _docker_config(server: str, username: str, password: str) -> str:
    return json.dumps({"auths": {server: {"username": username, "password": password}}})


def _encoded(values: Mapping[str, pulumi.Input[str]]) -> pulumi.Output[Json]:
    def encode(text: str) -> str:
        return base64.b64encode(text.encode(errors="surrogateescape")).decode()

    return pulumi.Output.secret({name: pulumi.Output.secret(value).apply(encode) for name, value in values.items()})
