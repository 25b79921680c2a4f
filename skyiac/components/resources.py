"""Registers resources of the `skyiac` plugin."""

from collections.abc import Mapping
from typing import Any

import pulumi


class PluginResource(pulumi.CustomResource):
    """A resource of the `skyiac` plugin.

    It sets no `version`: with one in the state, `destroy` would fail once only a newer plugin is installed.
    """

    def __init__(
        self, token: str, name: str, inputs: Mapping[str, Any], outputs: tuple[str, ...], opts: pulumi.ResourceOptions
    ) -> None:
        super().__init__(token, name, {**dict.fromkeys(outputs), **inputs}, opts)

    def output(self, name: str) -> pulumi.Output[Any]:
        found: pulumi.Output[Any] = vars(self)[name]
        return found
