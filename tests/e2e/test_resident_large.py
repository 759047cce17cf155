"""Large resident tensors, and a client that stock tools generate."""

import subprocess
import sys
from itertools import chain, cycle, islice
from pathlib import Path

import pytest
from grpc_tools import protoc
from harness.daemon import ROOT, TENSORD, Daemon
from harness.resident import User, header, noise
from harness.stock import MIB, pb, process_mib, wait_until

GENERATED_CLIENT = """
import secrets, sys
import grpc, numpy as np
from tensord.v1 import compute_pb2 as pb, compute_pb2_grpc

stub = compute_pb2_grpc.ComputeStub(grpc.insecure_channel(sys.argv[1]))
session = [("tensord-session", secrets.token_hex(16))]
stub.OpenSession(pb.OpenSessionRequest(), metadata=session)
x = np.random.default_rng(7).standard_normal(25 << 20, np.float32)

def upload(data):
    yield pb.PutRequest(keep={"handle": 1}, tensor={"dtype": "f32", "shape": x.shape})
    for at in range(0, len(data), 1 << 20):
        yield pb.PutRequest(chunk=data[at : at + (1 << 20)])

stub.Put(upload(x.tobytes()), metadata=session)
program = pb.RunRequest(
    inputs=[{"resident": {"handle": 1}}, {"scalar": {"float_value": 1.5}}],
    nodes=[{"op": "mul", "inputs": [0, 1]}, {"op": "add", "inputs": [2, 0]}],
    outputs=[{"value": 3, "keep": {"handle": 2}}],
)
stub.Run(program, metadata=session)
replies = stub.Get(pb.GetRequest(tensor={"handle": 2}), metadata=session)
fetched = b"".join(reply.chunk for reply in replies)
assert fetched == (x * 1.5 + x).tobytes()
stub.CloseSession(pb.CloseSessionRequest(), metadata=session)
print(len(fetched) >> 20, "MiB")
"""


@pytest.mark.usefixtures("no_ambient_proxy")
def test_a_generated_client_with_default_settings_works_on_100_mib(daemon, tmp_path):
    outputs = [f"--python_out={tmp_path}", f"--grpc_python_out={tmp_path}"]
    assert protoc.main(["protoc", f"-I{ROOT}/proto", *outputs, "tensord/v1/compute.proto"]) == 0
    (tmp_path / "tensord" / "__init__.py").touch()  # So that it hides the installed package.
    (tmp_path / "client.py").write_text(GENERATED_CLIENT)
    command = [sys.executable, tmp_path / "client.py", daemon.address]
    assert subprocess.check_output(command, text=True, timeout=120) == "100 MiB\n"


def available_mib():
    lines = Path("/proc/meminfo").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("MemAvailable")) // 1024


@pytest.mark.skipif(
    b"__asan_init" in TENSORD.read_bytes(), reason="a sanitizer changes what the process holds"
)
def test_a_tensor_past_4_gib_comes_back_equal_and_is_held_once():
    count = 4096 + 2
    if available_mib() < count + 2048:
        pytest.skip("there is too little free memory")
    # Encoding each chunk would take most of the time. No power of two is a multiple of 7, so an
    # offset that wraps still meets the wrong one.
    chunks = [part.tobytes() for part in noise(7 * MIB).reshape(7, MIB)]
    requests = [pb.PutRequest(chunk=chunk).SerializeToString() for chunk in chunks]
    replies = [pb.GetReply(chunk=chunk).SerializeToString() for chunk in chunks]

    with Daemon("--device", "cpu", "--memory", "5G") as server, User(server.address) as user:
        fresh = process_mib(server.process.pid)
        first = pb.PutRequest(**header("w", count * MIB)).SerializeToString()
        messages = chain([first], islice(cycle(requests), count))
        user.channel.stream_unary("/tensord.v1.Compute/Put")(messages, timeout=300)
        asked = pb.GetRequest(tensor={"name": "w"}).SerializeToString()
        fetched = user.channel.unary_stream("/tensord.v1.Compute/Get")(asked, timeout=300)
        assert pb.GetReply.FromString(next(fetched)).info.shape == [count * MIB]
        assert [reply == replies[i % 7] for i, reply in enumerate(fetched)] == [True] * count
        assert process_mib(server.process.pid, "VmHWM") - fresh < count + 128
        user.free("w")
        wait_until(lambda: process_mib(server.process.pid) < fresh + 128, "the memory to go back")
