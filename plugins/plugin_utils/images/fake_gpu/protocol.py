"""The messages of the kubelet's device plugin API, v1beta1, with the fields that are used here."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

VERSION = "v1beta1"
_Field = descriptor_pb2.FieldDescriptorProto
_SCALARS = {"string": _Field.TYPE_STRING, "bool": _Field.TYPE_BOOL}
# Fields are numbered in this order. On the wire, a map is a list of entries.
_MESSAGES = {
    "Empty": {},
    "RegisterRequest": {"version": "string", "endpoint": "string", "resource_name": "string"},
    "Device": {"ID": "string", "health": "string"},
    "ListAndWatchResponse": {"devices": "Device[]"},
    "ContainerRequest": {"devices_ids": "string[]"},
    "AllocateRequest": {"container_requests": "ContainerRequest[]"},
    "Variable": {"key": "string", "value": "string"},
    "Mount": {"container_path": "string", "host_path": "string", "read_only": "bool"},
    "ContainerResponse": {"envs": "Variable[]", "mounts": "Mount[]"},
    "AllocateResponse": {"container_responses": "ContainerResponse[]"},
}


def _classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="api.proto", package=VERSION, syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, (field_name, written) in enumerate(fields.items(), start=1):
            kind = written.removesuffix("[]")
            message.field.add(
                name=field_name,
                number=number,
                label=_Field.LABEL_OPTIONAL if kind == written else _Field.LABEL_REPEATED,
                type=_SCALARS.get(kind, _Field.TYPE_MESSAGE),
                type_name=None if kind in _SCALARS else f".{VERSION}.{kind}",
            )
    pool = descriptor_pool.DescriptorPool()
    described = pool.AddSerializedFile(file.SerializeToString()).message_types_by_name
    return {name: message_factory.GetMessageClass(described[name]) for name in _MESSAGES}


_CLASSES = _classes()


def encode(message: str, **fields: Any) -> bytes:
    return bytes(_CLASSES[message](**fields).SerializeToString())


def decode(message: str, content: bytes) -> Any:
    return _CLASSES[message].FromString(content)
