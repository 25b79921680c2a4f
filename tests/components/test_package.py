"""The package's schema, and the inputs of other languages."""

import asyncio
import inspect

import pulumi
import pytest

from skyiac.compiler.model.task_file import TaskFile
from skyiac.components import Cluster, Service, Volume
from skyiac.components.package.inputs import arguments_of
from skyiac.components.package.models import COMPONENTS, ClusterInputs
from skyiac.components.package.schema import package_schema
from skyiac.errors import SkyiacError
from skyiac.tokens import CLUSTER, SERVICE, VOLUME


def test_every_property_is_described_and_the_secret_ones_are_marked():
    resources = package_schema()["resources"]
    for each in resources.values():
        assert all(part["description"] for part in (each, *each["inputProperties"].values()))
        assert all(part["description"] for part in each["properties"].values())
    secrets = {name for each in resources.values() for name, part in each["properties"].items() if part.get("secret")}

    assert secrets == {"connection", "connections", "token"}
    nodes = resources[CLUSTER]["inputProperties"]["numNodes"]
    assert nodes == {"type": "integer", "plain": True, "description": TaskFile.model_fields["num_nodes"].description}


@pytest.mark.parametrize(
    ("token", "component", "renamed"),
    [
        (CLUSTER, Cluster, {"named_volumes"}),
        (SERVICE, Service, {"named_volumes", "volumes", "spec"}),
        (VOLUME, Volume, set()),
    ],
)
def test_other_languages_have_every_argument_that_python_has(token, component, renamed):
    arguments = inspect.signature(component).parameters.keys() - {"resource_name", "opts"}

    assert arguments ^ COMPONENTS[token][0].model_fields.keys() == renamed


def unknown():
    return pulumi.Output.from_input(pulumi.output.UNKNOWN)


def in_program(work):
    """`asyncio.run` would leave this thread with no event loop."""
    loop = asyncio.new_event_loop()
    try:
        return loop.run_until_complete(work())
    finally:
        loop.close()


def test_variables_become_text_and_stay_secret():
    async def work():
        envs = {"EPOCHS": 3.0, "DEBUG": True, "LATER": unknown()}
        inputs = {"numNodes": 2.0, "cpus": 4.0, "envs": envs, "secrets": pulumi.Output.secret({"PIN": 1234.0})}
        found = await arguments_of(ClusterInputs, inputs)

        pin, later = found.pop("secrets")["PIN"], found["envs"].pop("LATER")
        assert found == {"num_nodes": 2, "cpus": "4", "envs": {"EPOCHS": "3", "DEBUG": "true"}}
        assert (await pin.future(), await pin.is_secret(), await later.is_known()) == ("1234", True, False)

    in_program(work)


@pytest.mark.parametrize(
    ("inputs", "code", "text"),
    [
        (lambda: {"run": pulumi.Output.secret("echo canary")}, "secret-input", "`run`"),
        (lambda: {"fileMounts": {"/a": pulumi.Output.secret("canary")}}, "secret-input", "`fileMounts`"),
        (lambda: {"infra": unknown()}, "not-known-yet", "`infra`"),
        (lambda: {"envs": unknown()}, "not-known-yet", "the names in `envs`"),
        (lambda: {"num_nodes": 2.0}, "unknown-key", "did you mean `numNodes`"),
        (lambda: {"secrets": "canary"}, "invalid-value", "`secrets`"),
        (lambda: {"volumes": {"~/data": "data"}}, "not-a-volume", "`volumes.~/data`"),
    ],
)
def test_a_bad_input_is_named_and_not_quoted(inputs, code, text):
    async def work():
        await arguments_of(ClusterInputs, inputs())

    with pytest.raises(SkyiacError, match=text) as raised:
        in_program(work)
    assert raised.value.code == code
    assert "canary" not in str(raised.value)
