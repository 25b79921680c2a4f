"""A stand-in for pulumi-gcp's plugin. Like the real one, it leaves every decision to Google's Terraform provider."""
# ruff: noqa: N802 - gRPC names the methods.

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import wraps
from importlib.metadata import version

import grpc
from google.protobuf.empty_pb2 import Empty
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as pb

from skyiac.provider import wire
from tests.rig.gcp.bridge import pulumi_name, refreshed_inputs, terraform_type, to_pulumi, to_terraform
from tests.rig.gcp.rules import ApiError
from tests.rig.gcp.terraform import ProviderError
from tests.support.waiting import eventually

# The real plugin looks for a project in these variables alone, and not in gcloud's settings or on the resources.
# Without one, the launcher leaves the address of the engine that is to be warned.
_LAUNCHER = """#!/bin/bash
project=$GOOGLE_PROJECT$GOOGLE_CLOUD_PROJECT$GCLOUD_PROJECT$CLOUDSDK_CORE_PROJECT
[[ $project || $PULUMI_GCP_DISABLE_GLOBAL_PROJECT_WARNING == true ]] || printf %s "${{@: -1}}" >{engine_to_warn}
echo {port}
exec cat >/dev/null
"""


class Bridged:
    """One type of resource, in Pulumi's terms."""

    def __init__(self, terraform, token):
        self._terraform, self._kind = terraform, terraform_type(token)
        self._block = terraform.resources[self._kind]

    def check(self, inputs):
        self._terraform.validate(self._kind, to_terraform(self._block, inputs))

    def diff(self, outputs, inputs, ignored=()):
        """The inputs that change, and those of them that force a replacement."""
        prior, config = self._pair(outputs, inputs, ignored)
        planned = self._terraform.plan(self._kind, prior, config)
        changed = {name for name in prior if essence(prior[name]) != essence(planned.state[name])}
        return [sorted(pulumi_name(self._block, name) for name in names) for names in (changed, planned.replaces)]

    def apply(self, outputs, inputs, ignored=(), preview=False):
        prior, config = self._pair(outputs, inputs, ignored)
        if preview:
            return to_pulumi(self._block, self._terraform.plan(self._kind, prior, config).state)
        return to_pulumi(self._block, self._terraform.apply(self._kind, prior, config))

    def read_as_planned(self, inputs, resource_id):
        config = to_terraform(self._block, inputs)
        return to_pulumi(self._block, self._terraform.read_as_planned(self._kind, config, resource_id))

    def read(self, resource_id, outputs):
        if outputs:
            found = self._terraform.read(self._kind, to_terraform(self._block, outputs))
        else:
            found = self._terraform.read_by_id(self._kind, resource_id)
        return found and to_pulumi(self._block, found)

    def delete(self, resource_id, outputs):
        self._terraform.destroy(self._kind, to_terraform(self._block, outputs | {"id": resource_id}))

    def _pair(self, outputs, inputs, ignored):
        kept = {key: outputs[key] for key in ignored if outputs and key in outputs}
        return outputs and to_terraform(self._block, outputs), to_terraform(self._block, inputs | kept)


class Tpu:
    """TPU VMs are only in Google's beta provider, which conda-forge lacks: nothing real checks these."""

    _IN_PLACE = frozenset({"metadata", "labels", "tags", "dataDisks", "description"})

    def __init__(self, project):
        self._project = project

    def check(self, inputs):
        pass

    def diff(self, outputs, inputs, ignored=()):
        changed = {key for key in {*inputs, "description"} if inputs.get(key) != outputs.get(key)}
        return sorted(changed), sorted(changed - self._IN_PLACE)

    def apply(self, outputs, inputs, ignored=(), preview=False):
        return (outputs or {}) | inputs if preview else self._project.tpus.put(inputs)

    def read(self, resource_id, outputs):
        return self._project.resources.get(resource_id)

    def delete(self, resource_id, outputs):
        with self._project.lock:
            if resource_id in self._project.resources:  # The provider takes a 404 for success.
                self._project.delete(resource_id)


def _reporting(method):
    @wraps(method)
    def call(self, request, context):
        try:
            return method(self, request)
        except (ProviderError, ApiError) as error:
            return context.abort(grpc.StatusCode.UNKNOWN, str(error))

    return call


class Plugin(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, terraform, project):
        self._terraform, self._project = terraform, project
        self.engine_to_warn = self.port = None

    def resource(self, token):
        return Tpu(self._project) if token.startswith("gcp:tpu/") else Bridged(self._terraform, token)

    def GetPluginInfo(self, request, context):
        return plugin_pb2.PluginInfo(version=version("pulumi-gcp"))

    def CheckConfig(self, request, context):
        if self.engine_to_warn.exists():
            message = "unable to detect a global setting for GCP Project"
            with grpc.insecure_channel(self.engine_to_warn.read_text()) as channel:
                self.engine_to_warn.unlink()
                warning = engine_pb2.LogRequest(severity=engine_pb2.WARNING, message=message, urn=request.urn)
                engine_pb2_grpc.EngineStub(channel).Log(warning)
        return pb.CheckResponse(inputs=request.news)

    def DiffConfig(self, request, context):
        return pb.DiffResponse(changes=pb.DiffResponse.DIFF_NONE)

    def Configure(self, request, context):
        return pb.ConfigureResponse(supportsPreview=True)

    def Cancel(self, request, context):
        return Empty()

    @_reporting
    def Check(self, request):
        self._of(request).check(wire.decode(request.news))
        return pb.CheckResponse(inputs=request.news)

    @_reporting
    def Diff(self, request):
        changed, replaces = self._of(request).diff(
            *map(wire.decode, (request.olds, request.news)), request.ignoreChanges
        )
        changes = pb.DiffResponse.DIFF_SOME if changed else pb.DiffResponse.DIFF_NONE
        return pb.DiffResponse(changes=changes, diffs=changed, replaces=replaces)

    @_reporting
    def Create(self, request):
        resource, inputs = self._of(request), wire.decode(request.properties)
        if "bootDisk" in inputs and not request.preview:
            outputs = self._create_instance(resource, inputs)
        else:
            outputs = resource.apply(None, inputs, preview=request.preview)
        return pb.CreateResponse(id="" if request.preview else outputs["id"], properties=_encode(outputs))

    @_reporting
    def Read(self, request):
        if not (outputs := self._of(request).read(request.id, wire.decode(request.properties))):
            return pb.ReadResponse()
        inputs = refreshed_inputs(wire.decode(request.inputs), outputs)
        return pb.ReadResponse(id=outputs["id"], properties=_encode(outputs), inputs=_encode(inputs))

    @_reporting
    def Update(self, request):
        olds, news = wire.decode(request.olds), wire.decode(request.news)
        outputs = self._of(request).apply(olds, news, request.ignoreChanges, request.preview)
        return pb.UpdateResponse(properties=_encode(outputs))

    @_reporting
    def Delete(self, request):
        self._of(request).delete(request.id, wire.decode(request.properties))
        return Empty()

    @_reporting
    def Invoke(self, request):
        block = self._terraform.data_sources[kind := terraform_type(request.tok)]
        found = self._terraform.query(kind, to_terraform(block, wire.decode(request.args)))
        return pb.InvokeResponse(**{"return": _encode(to_pulumi(block, found))})

    def _create_instance(self, resource, inputs):
        """Once the API has made a VM the provider sleeps five seconds, and reads it. This has it read at once."""
        path = "projects/{project}/zones/{zone}/instances/{name}".format_map(inputs)
        self._project.acknowledged.discard(path)
        sleeper = ThreadPoolExecutor(1)
        applying = sleeper.submit(resource.apply, None, inputs)
        sleeper.shutdown(wait=False)
        eventually(lambda: applying.done() or path in self._project.acknowledged, timeout=180)
        return applying.result() if applying.done() else resource.read_as_planned(inputs, path)

    def _of(self, request):
        return self.resource(request.urn.split("::")[2].split("$")[-1])


@contextmanager
def serving(plugin, directory):
    """The plugin lives as long as the rig. What the engine starts, from `directory`, only tells it the port.

    The guests can reach that port too, for a controller that runs on one.
    """
    server = grpc.server(ThreadPoolExecutor(32))
    provider_pb2_grpc.add_ResourceProviderServicer_to_server(plugin, server)
    launcher = directory / "pulumi-resource-gcp"
    plugin.engine_to_warn, port = directory / "engine-to-warn", server.add_insecure_port("0.0.0.0:0")
    plugin.port = port
    launcher.write_text(_LAUNCHER.format(engine_to_warn=plugin.engine_to_warn, port=port))
    launcher.chmod(0o755)
    server.start()
    try:
        yield
    finally:
        server.stop(0).wait()


def _encode(properties):
    return wire.encode(properties, frozenset({"effectiveLabels", "pulumiLabels"}))  # Secret in pulumi-gcp too.


def essence(value):
    """Terraform's SDK does not tell what is unset from what is empty."""
    if isinstance(value, dict):
        return {key: kept for key, each in value.items() if (kept := essence(each))} or None
    return [essence(each) for each in value] or None if isinstance(value, list) else value or None
