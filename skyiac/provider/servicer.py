"""Pulumi's provider protocol, in terms of `Resource`.

This speaks gRPC itself because the SDK's wrapper shows users a traceback for every error, and drops the old inputs.
"""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.struct_pb2 import Struct
from pulumi import RunError
from pulumi.runtime.proto import engine_pb2, engine_pb2_grpc, plugin_pb2, provider_pb2_grpc
from pulumi.runtime.proto import provider_pb2 as pb
from pydantic import ValidationError

from skyiac.errors import SkyiacError
from skyiac.provider.registry import importing, resource_type
from skyiac.provider.resource import Context, Outputs, Resource
from skyiac.provider.wire import UNKNOWN, decode, encode
from skyiac.version import VERSION

AnyResource = Resource[Any, Any]


class Servicer(provider_pb2_grpc.ResourceProviderServicer):
    def __init__(self, caller_directory: Path, engine_address: str | None = None) -> None:
        """If the engine has not started the plugin, it gives its address later, with `Attach`."""
        self._caller_directory = caller_directory.absolute()
        self._engine_address = engine_address
        self._engine = _engine_at(engine_address) if engine_address else None

    def Attach(self, request: plugin_pb2.PluginAttach, context: grpc.ServicerContext) -> Empty:
        self._engine_address, self._engine = request.address, _engine_at(request.address)
        return Empty()

    def GetPluginInfo(self, request: Empty, context: grpc.ServicerContext) -> plugin_pb2.PluginInfo:
        return plugin_pb2.PluginInfo(version=VERSION)

    def Configure(self, request: pb.ConfigureRequest, context: grpc.ServicerContext) -> pb.ConfigureResponse:
        return pb.ConfigureResponse(acceptSecrets=True, acceptResources=True, acceptOutputs=True, supportsPreview=True)

    def GetSchema(self, request: pb.GetSchemaRequest, context: grpc.ServicerContext) -> pb.GetSchemaResponse:
        with importing:
            from skyiac.components.package.schema import package_schema

        return pb.GetSchemaResponse(schema=json.dumps(package_schema()))

    def Construct(self, request: pb.ConstructRequest, context: grpc.ServicerContext) -> pb.ConstructResponse:
        with importing:
            from skyiac.components.package.construct import construct

        assert self._engine_address
        try:
            return construct(request, self._engine_address)
        except (SkyiacError, RunError) as error:
            context.abort(grpc.StatusCode.UNKNOWN, str(error))

    def Cancel(self, request: Empty, context: grpc.ServicerContext) -> Empty:
        return Empty()  # A step that has begun is finished, so that the state can record it.

    def Check(self, request: pb.CheckRequest, context: grpc.ServicerContext) -> pb.CheckResponse:
        return pb.CheckResponse(inputs=request.news)

    def Diff(self, request: pb.DiffRequest, context: grpc.ServicerContext) -> pb.DiffResponse:
        with self._serving(request.urn, context) as resource:
            old, new = decode(request.old_inputs), decode(request.news)
            resource.check_update(old, new)
            changed = _changed_inputs(resource, old, new)
            outputs = _parse_outputs(resource, request.olds)
            differs = changed or outputs is None or outputs.fault or resource.needs_update(outputs, new)
            return pb.DiffResponse(
                changes=pb.DiffResponse.DIFF_SOME if differs else pb.DiffResponse.DIFF_NONE,
                diffs=sorted(changed),
                replaces=sorted(changed & (resource.replace_on | resource.also_replace_on(old, new))),
                deleteBeforeReplace=True,
            )

    def Create(self, request: pb.CreateRequest, context: grpc.ServicerContext) -> pb.CreateResponse:
        if request.preview:
            return pb.CreateResponse()  # Before the resource is imported, which can take a cloud's SDK a second.
        with self._serving(request.urn, context) as resource:
            outputs = resource.create(_parse_inputs(resource, request.properties))
            # Inputs identify the thing itself, so the id is only a label.
            return pb.CreateResponse(id=request.urn.split("::")[-1], properties=_encode_outputs(resource, outputs))

    def Read(self, request: pb.ReadRequest, context: grpc.ServicerContext) -> pb.ReadResponse:
        with self._serving(request.urn, context) as resource:
            known = _parse_outputs(resource, request.properties)
            if known is None:
                return pb.ReadResponse(id=request.id, properties=request.properties, inputs=request.inputs)
            found = resource.read(_parse_inputs(resource, request.inputs), known.model_copy(update={"fault": None}))
            if found is None:
                return pb.ReadResponse()
            return pb.ReadResponse(id=request.id, properties=_encode_outputs(resource, found), inputs=request.inputs)

    def Update(self, request: pb.UpdateRequest, context: grpc.ServicerContext) -> pb.UpdateResponse:
        with self._serving(request.urn, context) as resource:
            known = _parse_outputs(resource, request.olds)
            if request.preview:
                return pb.UpdateResponse(properties=_preview_update(resource, request, known))
            new = _parse_inputs(resource, request.news)
            if known is None:
                outputs = resource.create(new)
            else:
                outputs = resource.update(_parse_inputs(resource, request.old_inputs), known, new)
            repaired = outputs.model_copy(update={"fault": None})
            return pb.UpdateResponse(properties=_encode_outputs(resource, repaired))

    def Delete(self, request: pb.DeleteRequest, context: grpc.ServicerContext) -> Empty:
        with self._serving(request.urn, context) as resource:
            resource.delete(_parse_inputs(resource, request.old_inputs), _parse_outputs(resource, request.properties))
            return Empty()

    @contextmanager
    def _serving(self, urn: str, call: grpc.ServicerContext) -> Iterator[AnyResource]:
        """Yield the resource that `urn` names, and turn its failures into plain messages."""
        context = Context(
            caller_directory=self._caller_directory,
            report=partial(self._log, urn, engine_pb2.INFO, True),
            notify=partial(self._log, urn, engine_pb2.WARNING, False),
        )
        try:
            yield resource_type(urn.split("::")[2].split("$")[-1])(context)  # The parents' tokens come first.
        except SkyiacError as error:
            call.abort(grpc.StatusCode.UNKNOWN, f"{error}\ncode: {error.code}")  # The engine passes on only text.
        except OSError as error:
            call.abort(grpc.StatusCode.UNKNOWN, str(error))
        except ValidationError as error:
            # Its own text quotes the values, which may be secrets.
            fields = ", ".join(".".join(map(str, problem["loc"])) for problem in error.errors())
            call.abort(grpc.StatusCode.UNKNOWN, f"skyiac {VERSION} cannot read {fields} of this resource")

    def _log(self, urn: str, severity: engine_pb2.LogSeverity.ValueType, ephemeral: bool, message: str) -> None:
        assert self._engine
        self._engine.Log(engine_pb2.LogRequest(urn=urn, severity=severity, ephemeral=ephemeral, message=message))


def _engine_at(address: str) -> engine_pb2_grpc.EngineStub:
    return engine_pb2_grpc.EngineStub(grpc.insecure_channel(address, options=[("grpc.enable_http_proxy", 0)]))


def _changed_inputs(resource: AnyResource, old: dict[str, Any], new: dict[str, Any]) -> set[str]:
    return {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)} - resource.ignored


def _preview_update(resource: AnyResource, request: pb.UpdateRequest, known: Outputs | None) -> Struct:
    if known is None:
        return encode(dict.fromkeys(resource.outputs.model_fields, UNKNOWN), frozenset())
    old, new = decode(request.old_inputs), decode(request.news)
    previewed = dict(resource.preview_outputs(known, old, new))
    volatile = resource.outputs_changed_by(_changed_inputs(resource, old, new)) - previewed.keys()
    outputs = known.model_dump(mode="json", exclude={"fault"}) | previewed | dict.fromkeys(volatile, UNKNOWN)
    return encode(outputs, resource.secret_outputs - volatile)


def _parse_inputs(resource: AnyResource, properties: Struct) -> Any:
    return resource.inputs.model_validate(decode(properties))


def _parse_outputs(resource: AnyResource, properties: Struct) -> Outputs | None:
    """Parse stored outputs.

    None means that the creation was interrupted: recovery stores such a resource with no outputs.
    """
    decoded = decode(properties)
    return resource.outputs.model_validate(decoded) if decoded else None


def _encode_outputs(resource: AnyResource, outputs: Outputs) -> Struct:
    # `format` versions what is stored, and tells a resource with nothing to say from an interrupted one.
    return encode({"format": 1, **outputs.model_dump(mode="json")}, resource.secret_outputs)
