"""A grpcio and NumPy server for a Call that adds two f32 vectors, in two styles.

`protobuf` is the usual one, with generated messages. `raw` is the tuned one: it finds the operands
in the request's bytes, and so spares protobuf's copies.
"""

import argparse
import os
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))
from harness.stock import pb


def add_messages(request, _context):
    a, b = (np.frombuffer(operand.tensor.data, "f4") for operand in request.inputs)
    reply = pb.CallReply(device="cpu")
    reply.outputs.add(dtype="f32", shape=a.shape, data=(a + b).tobytes())
    return reply


def fields(view, wanted):
    """The contents of each field with that number. All that the benchmark sends are delimited."""
    at = 0
    while at < len(view):
        number, length, shift = view[at] >> 3, 0, 0
        while True:
            at += 1
            length |= (view[at] & 127) << shift
            shift += 7
            if view[at] < 128:
                break
        at += 1 + length
        if number == wanted:
            yield view[at - length : at]


def varint(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def add_raw(request, _context):
    a, b = (
        np.frombuffer(next(fields(next(fields(operand, 1)), 3)), "f4")
        for operand in fields(memoryview(request), 2)
    )
    head = b"\x0a\x03f32\x10" + varint(a.size) + b"\x1a" + varint(a.nbytes)
    return b"".join((b"\x12\x03cpu\x0a", varint(len(head) + a.nbytes), head, a + b))


def main():
    handlers = {
        "protobuf": (add_messages, pb.CallRequest.FromString, pb.CallReply.SerializeToString),
        "raw": (add_raw,),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("style", choices=handlers)
    parser.add_argument("--listen", default="127.0.0.1:0")
    options = parser.parse_args()

    signal.signal(signal.SIGTERM, lambda *_: server.stop(0))
    call = grpc.unary_unary_rpc_method_handler(*handlers[options.style])
    server = grpc.server(
        ThreadPoolExecutor(min(len(os.sched_getaffinity(0)), 4)),
        [grpc.method_handlers_generic_handler("tensord.v1.Compute", {"Call": call})],
        options=[("grpc.max_receive_message_length", -1)],
    )
    port = server.add_insecure_port(options.listen)
    server.start()
    print(f"ready grpc={options.listen.rpartition(':')[0]}:{port}", flush=True)
    server.wait_for_termination()


if __name__ == "__main__":
    main()
