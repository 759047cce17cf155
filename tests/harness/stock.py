"""A client made of stock grpcio and protobuf, which shares no code with tensord's own clients."""

import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import grpc
import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from grpc_tools import protoc

from harness.daemon import ROOT

CALL = "/tensord.v1.Compute/Call"
MIB = 1 << 20


def generate_messages(path):
    """The classes go in a pool of their own, so other stubs can be imported beside them."""
    with tempfile.TemporaryDirectory() as folder:
        out = Path(folder) / "set"
        arguments = [f"-I{ROOT}/proto", f"--descriptor_set_out={out}", path]
        assert protoc.main(["protoc", *arguments]) == 0
        (file,) = descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    types = pool.FindFileByName(file.name).message_types_by_name
    return SimpleNamespace(**{n: message_factory.GetMessageClass(t) for n, t in types.items()})


pb = generate_messages("tensord/v1/compute.proto")


def tensor(array):
    """An operand, as the dict that a message's constructor takes."""
    dtype = array.dtype
    name = "bool" if dtype.kind == "b" else f"{dtype.kind}{dtype.itemsize * 8}"
    return {"tensor": {"dtype": name, "shape": array.shape, "data": array.tobytes()}}


def array_of(message):
    name = message.dtype
    dtype = "?" if name == "bool" else f"{name[0]}{int(name[1:]) // 8}"
    return np.frombuffer(message.data, dtype).reshape(tuple(message.shape))


def request(op, *inputs, **fields):
    """An encoded CallRequest. An input is an array or an Operand's dict."""
    operands = [tensor(x) if isinstance(x, np.ndarray) else x for x in inputs]
    return pb.CallRequest(op=op, inputs=operands, **fields).SerializeToString()


def refusal(future):
    """The code, the reason and the message of a call that must fail."""
    error = future.exception(60)
    assert error is not None, "the call succeeded"
    reason = dict(error.trailing_metadata() or ()).get("tensord-reason")
    return error.code().name, reason, error.details()


def wait_until(condition, what="the condition"):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.01)


def process_mib(pid, field="VmRSS"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field + ":")) / 1024


class Client:
    """One connection of its own. A window that grows lets gRPC read tens of MiB ahead."""

    def __init__(self, address, window_grows=True):
        options = {
            "grpc.http2.bdp_probe": int(window_grows),
            "grpc.max_receive_message_length": -1,
            "grpc.use_local_subchannel_pool": 1,
            "grpc.enable_http_proxy": 0,
        }
        self.address = address
        self.channel = grpc.insecure_channel(address, list(options.items()))
        self._call = self.channel.unary_unary(CALL, response_deserializer=pb.CallReply.FromString)

    def start(self, message, timeout=60, **options):
        return self._call.future(message, timeout=timeout, **options)

    def send(self, message, **options):
        return self._call(message, timeout=60, **options)

    def call(self, op, *inputs, **fields):
        (output,) = self.send(request(op, *inputs, **fields)).outputs
        return array_of(output)

    def method(self, path):
        """Takes and gives bytes."""
        return self.channel.unary_unary(path)

    def status(self):
        return pb.StatusReply.FromString(self.method("/tensord.v1.Compute/Status")(b"", timeout=60))

    def device(self, name="cpu"):
        return next(device for device in self.status().devices if device.name == name)

    def assert_settled(self):
        """Nothing is held, queued or running, and the daemon still computes."""
        wait_until(
            lambda: not any(d.memory_used or d.queued or d.running for d in self.status().devices),
            "the daemon to hold nothing",
        )
        assert self.call("sum", np.arange(5)) == 10

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()
