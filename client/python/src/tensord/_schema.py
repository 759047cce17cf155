"""The protocol's message classes, made from the descriptor set that the build compiled.

They live in a private pool, so they clash neither with tritonclient's nor with generated stubs.
"""

import functools
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

_POOL = descriptor_pool.DescriptorPool()
for _file in descriptor_pb2.FileDescriptorSet.FromString(
    resources.files("tensord").joinpath("compute.binpb").read_bytes()
).file:
    _POOL.AddSerializedFile(_file.SerializeToString())


def _message(name: str) -> Any:
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"tensord.v1.{name}"))


@functools.cache
def inference(name: str) -> Any:
    """A message of the Open Inference Protocol."""
    return message_factory.GetMessageClass(_POOL.FindMessageTypeByName(f"inference.{name}"))


CallReply = _message("CallReply")
CallRequest = _message("CallRequest")
CopyRequest = _message("CopyRequest")
EvictSessionRequest = _message("EvictSessionRequest")
FreeRequest = _message("FreeRequest")
GetReply = _message("GetReply")
GetRequest = _message("GetRequest")
ListOpsReply = _message("ListOpsReply")
ListOpsRequest = _message("ListOpsRequest")
ListReply = _message("ListReply")
ListRequest = _message("ListRequest")
ListSessionsReply = _message("ListSessionsReply")
ListSessionsRequest = _message("ListSessionsRequest")
Node = _message("Node")
OpenSessionRequest = _message("OpenSessionRequest")
Operand = _message("Operand")
PutRequest = _message("PutRequest")
RunRequest = _message("RunRequest")
Session = _message("Session")
StatusReply = _message("StatusReply")
Tensor = _message("Tensor")
TensorInfo = _message("TensorInfo")
