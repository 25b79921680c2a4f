"""Declares the buckets of a cluster, which are checked before its other resources are created."""

from collections.abc import Mapping, Sequence

import pulumi

from skyiac.compiler.plan import Sources
from skyiac.components.resources import PluginResource
from skyiac.components.targets import Json, ResourceOwner
from skyiac.tokens import BUCKET


class Buckets:
    def __init__(self) -> None:
        self._declared: list[pulumi.Resource] = []

    def declare(
        self,
        sources: Sources,
        owner: ResourceOwner,
        variables: Mapping[str, pulumi.Input[str]],
        made: Sequence[pulumi.Resource],
        hosts: Sequence[Json] = (),
    ) -> None:
        """Declare one resource for each URL, however many paths it has.

        `made` are the buckets that the target creates.
        """
        by_url: dict[str, dict[str, object]] = {}
        for bucket in sources.buckets:
            same = [other for other in sources.buckets if other.url == bucket.url]
            by_url[bucket.url] = {
                **bucket.model_dump(include={"url", "store", "identity"}),
                "label": owner.label,
                "nodes_are_here": sources.nodes_are_here,
                "has_role": sources.has_role,
                "hosts": list(hosts) if hosts and bucket.identity == "node" else None,
                "may_create": any(other.may_create for other in same),
                "persistent": any(other.persistent for other in same),
                "uploads": [upload.to_json() for other in same for upload in other.uploads],
                "variables": {name: pulumi.Output.secret(value) for name, value in variables.items()},
            }
        options = pulumi.ResourceOptions(parent=owner.parent, depends_on=made)
        self._declared = [
            PluginResource(BUCKET, f"{owner.name}-{url.replace('://', '-').replace(':', '%3A')}", inputs, (), options)
            for url, inputs in by_url.items()
        ]

    def add_dependency(self, resource: pulumi.ResourceTransformationArgs) -> pulumi.ResourceTransformationResult | None:
        """Make a resource depend on the buckets.

        It is a transformation of the cluster, so that no target knows of buckets.
        """
        if not self._declared:
            return None
        options = pulumi.ResourceOptions.merge(resource.opts, pulumi.ResourceOptions(depends_on=self._declared))
        return pulumi.ResourceTransformationResult(resource.props, options)
