"""What a stock gRPC client gets from a daemon that is used as meant."""

import itertools
import json
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2
from harness.daemon import ROOT, TENSORD, Daemon
from harness.frames import call_in_frames
from harness.programs import Runner, node
from harness.stock import CALL, MIB, Client, array_of, pb, refusal, request

X = np.arange(6, dtype="f4").reshape(2, 3)


@pytest.fixture(scope="module")
def two_listeners(tmp_path_factory):
    path = tmp_path_factory.mktemp("listen") / "s"
    with Daemon("--device", "cpu", "--listen", "127.0.0.1:0", "--listen", f"unix:{path}") as daemon:
        yield daemon.addresses


@pytest.fixture(params=[0, 1], ids=["tcp", "unix"])
def address(two_listeners, request):
    return two_listeners[request.param]


@pytest.fixture
def client(address):
    with Client(address) as connected:
        yield connected
        connected.assert_settled()


# Around where elements go to the arena, a reply is lent, and a worker copies the inputs.
@pytest.mark.parametrize("count", [0, 1, 16, 17, 1023, 1024, 100_003, MIB + 1])
def test_data_arrives_and_returns_intact(client, count):
    a, b = np.random.default_rng(count).random((2, count), "f4")
    reply = client.send(request("sub", a, b))
    np.testing.assert_array_equal(array_of(reply.outputs[0]), a - b, strict=True)
    assert reply.device == "cpu"
    assert reply.run_ns > 0


# The network thread's share, the pool's, and results that bypass the cache.
@pytest.mark.parametrize("rows", [3, 200, 1100])
def test_inputs_are_read_in_the_pieces_in_which_they_arrived(client, rows):
    rng = np.random.default_rng(rows)
    wide, row = rng.random((rows, 1001)), rng.random(1001)
    narrow = rng.integers(0, 256, (rows, 1001), "u1")
    for a, b in ((wide, narrow), (row, wide)):
        np.testing.assert_array_equal(client.call("mul", a, b), a * b, strict=True)


@pytest.mark.parametrize("sizes", [[1], [7, 0, 3], [4099]], ids=str)
def test_an_element_may_lie_in_several_frames(address, sizes):
    rng = np.random.default_rng(0)
    mask = rng.choice(np.uint8([0, 0, 1, 2, 128]), 1501)
    a, b = rng.random((2, mask.size * 2)).view("c16")
    message = request("where", mask.view("?"), a, b)
    reply = pb.CallReply.FromString(call_in_frames(address, CALL, message, itertools.cycle(sizes)))
    np.testing.assert_array_equal(array_of(reply.outputs[0]), np.where(mask, a, b), strict=True)


@pytest.mark.parametrize(
    ("nodes", "expected"),
    [
        ([node("mul", 0, 0)], lambda x: x * x),
        ([node("permute_dims", 0, axes=[1, 0]), node("sub", 0, 1)], lambda x: x - x.T),
        ([node("slice", 0, step=[-1, -1]), node("sub", 0, 1)], lambda x: x - np.flip(x)),
        ([node("slice", 0, start=7, stop=290), node("add", 1, 1)], lambda x: 2 * x[7:290]),
    ],
    ids=["twice", "transposed", "backward", "from the middle"],
)
def test_an_inline_input_may_be_read_in_any_order(address, nodes, expected):
    x = np.random.default_rng(0).random((300, 300), "f4")
    with Runner(address) as runner:
        np.testing.assert_array_equal(runner.value([x], *nodes), expected(x), strict=True)


@pytest.mark.parametrize(
    ("scalar", "expected"),
    [
        ({"bool_value": True}, np.uint8([2])),
        ({"int_value": 0}, np.uint8([1])),
        ({"uint_value": 254}, np.uint8([255])),
        ({"float_value": 0.5}, np.float32([1.5])),
    ],
)
def test_weak_scalars(client, scalar, expected):
    got = client.call("add", np.uint8([1]), {"scalar": scalar})
    np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize(
    ("attrs", "expected"),
    [
        ({"axis": {"int_value": -1}}, X.sum(-1)),
        ({"axis": {"uint_value": 0}, "keepdims": {"bool_value": True}}, X.sum(0, keepdims=True)),
        ({"axis": {"list_value": {"items": [{"int_value": 0}, {"int_value": 1}]}}}, X.sum()),
        ({"axis": {"list_value": {}}}, X),
        ({"dtype": {"string_value": "float64"}}, X.sum(dtype="f8")),
    ],
)
def test_attributes(client, attrs, expected):
    np.testing.assert_array_equal(client.call("sum", X, attrs=attrs), expected, strict=True)


def test_float_attribute_and_axis_as_an_input(client):
    got = client.call("fused_scale_add", X, X, attrs={"alpha": {"float_value": 0.5}})
    np.testing.assert_array_equal(got, X * 1.5)
    np.testing.assert_array_equal(client.call("sum", X, np.int64([1])), X.sum(1))


@pytest.mark.parametrize(
    ("dtype", "given", "field", "expected"),
    [
        ("FP32", {"values": [0.1, -2]}, "values", [float(np.float32(0.1)), -2]),
        ("bf16", {"int_values": [257, 3]}, "values", [256, 3]),
        ("i64", {"int_values": [-(2**63), 2**63 - 1]}, "int_values", [-(2**63), 2**63 - 1]),
        ("u64", {"uint_values": [2**64 - 1, 0]}, "uint_values", [2**64 - 1, 0]),
        ("i8", {"values": [-128, 127]}, "int_values", [-128, 127]),
        ("u64", {"values": [2**53 - 1, 0]}, "uint_values", [2**53 - 1, 0]),
        ("f64", {"values": [2**60, 0]}, "values", [2**60, 0]),
        ("bool", {"uint_values": [1, 0]}, "int_values", [1, 0]),
    ],
)
def test_elements_as_numbers(client, dtype, given, field, expected):
    operand = {"tensor": {"dtype": dtype, "shape": [2], **given}}
    attrs = {"dtype": {"string_value": dtype}}
    (output,) = client.send(request("cast", operand, attrs=attrs, as_values=True)).outputs
    assert list(getattr(output, field)) == expected
    assert not output.data


def test_the_longest_lists_of_numbers_pass(client):
    numbers = [2**64 - 1] * 65536
    operand = {"tensor": {"dtype": "u64", "shape": [65536], "uint_values": numbers}}
    (output,) = client.send(request("maximum", operand, operand, as_values=True)).outputs
    assert list(output.uint_values) == numbers


def test_a_dry_run_needs_no_data_and_no_memory(client):
    column, row = ({"tensor": {"dtype": "f32", "shape": s}} for s in ([MIB, 1], [MIB]))
    completed = client.device().completed
    reply = client.send(request("add", column, row, dry_run=True))
    assert reply.outputs[0] == pb.Tensor(dtype="f32", shape=[MIB, MIB])
    assert reply.device == "cpu"
    assert "add" in reply.plan
    assert client.device().completed == completed


def test_split_and_reordered_fields_mean_what_protobuf_says(client):
    def part(**fields):
        return pb.Operand(tensor=fields).SerializeToString()

    operand = (
        pb.Operand(scalar={"int_value": 9}).SerializeToString()
        + part(data=bytes(24), shape=[2], dtype="i32")
        + part(data=X.tobytes())
        + part(shape=[3], dtype="f32")
    )
    message = request("relu") + bytes([0x12, len(operand)]) + operand + request("sum")
    assert pb.CallRequest.FromString(message) == pb.CallRequest.FromString(request("sum", X))
    assert array_of(client.send(message).outputs[0]) == X.sum()


def test_many_clients_on_several_network_threads_get_their_own_results():
    def work(seed):
        with Client(daemon.address) as own:
            rng = np.random.default_rng(seed)
            arrays = [rng.integers(0, 99, int(2 ** rng.uniform(0, 19))) for _ in range(40)]
            futures = [own.start(request("mul", a, a)) for a in arrays]
            for future in futures[::5]:
                future.cancel()
            for a, future in zip(arrays, futures, strict=True):
                if not future.cancelled():
                    np.testing.assert_array_equal(array_of(future.result().outputs[0]), a * a)

    with Daemon("--device", "cpu", "--threads", 12) as daemon, Client(daemon.address) as client:
        with ThreadPoolExecutor(6) as threads:
            list(threads.map(work, range(6)))
        client.assert_settled()


def list_ops(client, name=""):
    message = pb.ListOpsRequest(name=name).SerializeToString()
    return client.method("/tensord.v1.Compute/ListOps").future(message, timeout=60)


def test_list_ops(client):
    ops = {op.name: op for op in pb.ListOpsReply.FromString(list_ops(client).result()).ops}
    assert {"add", "gelu", "argmax", "cast", "fused_scale_add"} <= ops.keys()
    assert all(op.description and op.inputs and op.dtypes and op.type_rule for op in ops.values())
    add = {entry.dtype: entry for entry in ops["add"].dtypes}
    assert "bool" not in add
    assert (add["i8"].exact, add["f32"].exact, add["f32"].max_ulp) == (True, False, 0.5)
    assert [(a.name, a.type, a.required) for a in ops["cast"].attrs] == [("dtype", "dtype", True)]
    assert [i.optional for i in ops["sum"].inputs] == [False, True]

    assert "tensor.add" in ops["add"].aliases
    (by_alias,) = pb.ListOpsReply.FromString(list_ops(client, "tensor.add").result()).ops
    assert by_alias == ops["add"]
    assert refusal(list_ops(client, "gelo"))[:2] == ("NOT_FOUND", "UNKNOWN_OP")


def test_status():
    flags = ("--memory", "1.5g", "--max-message=2 MB", "--max-queued", 7, "--threads", 3)
    with (
        Daemon("--device", "cpu", "--max-isa", "baseline", *flags) as daemon,
        Client(daemon.address) as client,
    ):
        client.call("relu", X)
        refusal(client.start(request("relu")))
        status = client.status()
    assert f"tensord {status.version}\n" == subprocess.check_output(
        [TENSORD, "--version"], text=True
    )
    assert status.uptime_seconds > 0
    assert status.limits == pb.Limits(
        max_message_bytes=2_000_000, max_rank=16, max_queued=7, max_nodes=65536
    )
    assert (status.requests, status.errors) == (2, 1)
    assert 0 < status.devices[0].busy_seconds < status.uptime_seconds
    status.devices[0].ClearField("busy_seconds")
    assert list(status.devices) == [
        pb.Device(
            name="cpu", description="baseline, 3 threads", memory_limit=1536 * MIB, completed=1
        )
    ]
    assert not status.unusable_devices


def test_health(client):
    health, reply = health_pb2_grpc.HealthStub(client.channel), health_pb2.HealthCheckResponse
    for service in ("", "tensord.v1.Compute"):
        assert health.Check(health_pb2.HealthCheckRequest(service=service)).status == reply.SERVING
    unknown = health_pb2.HealthCheckRequest(service="other")
    assert refusal(health.Check.future(unknown))[:2] == ("NOT_FOUND", "NOT_FOUND")
    watch = health.Watch(unknown, timeout=60)
    assert next(watch).status == reply.SERVICE_UNKNOWN
    watch.cancel()


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection(client, version):
    compute = "tensord/v1/compute.proto"
    missing = grpc.StatusCode.NOT_FOUND.value[0]
    cases = [
        ({"file_by_filename": compute}, compute),
        ({"file_by_filename": "other.proto"}, missing),
        ({"file_containing_symbol": "tensord.v1.Compute.Call"}, compute),
        ({"file_containing_symbol": "tensord.v1.CallRequest.AttrsEntry.key"}, compute),
        ({"file_containing_symbol": "tensord.v1.Compute.Cal"}, missing),
        ({"file_containing_symbol": "grpc.health.v1.Health"}, "grpc/health/v1/health.proto"),
        ({"file_containing_extension": {"containing_type": "tensord.v1.Tensor"}}, missing),
        ({"all_extension_numbers_of_type": "tensord.v1.Tensor"}, "tensord.v1.Tensor"),
        ({"file_containing_symbol": "inference.ModelConfig"}, "inference/v2/inference.proto"),
        ({"list_services": ""}, 5),
    ]
    ask = client.channel.stream_stream(
        f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo",
        reflection_pb2.ServerReflectionRequest.SerializeToString,
        reflection_pb2.ServerReflectionResponse.FromString,
    )
    questions = [reflection_pb2.ServerReflectionRequest(**fields) for fields, _ in cases]
    answers = list(ask(iter(questions), timeout=60))
    assert [answer.original_request for answer in answers] == questions

    def gist(answer):
        for file in answer.file_descriptor_response.file_descriptor_proto:
            return FileDescriptorProto.FromString(file).name
        return (
            answer.error_response.error_code
            or answer.all_extension_numbers_response.base_type_name
            or len(answer.list_services_response.service)
        )

    assert [gist(answer) for answer in answers] == [expected for _, expected in cases]


@pytest.mark.skipif(not shutil.which("grpcurl"), reason="grpcurl is not on PATH")
def test_the_documented_grpcurl_commands(address):
    page = (ROOT / "docs" / "protocol.md").read_text()
    script, printed = re.search(r"```sh\n(.*?)```\s*```json\n(.*?)```", page, re.S).groups()
    script = script.replace("127.0.0.1:7411", address.replace("unix:", "unix://"))
    output = subprocess.check_output(["bash", "-ec", script], text=True, timeout=60)
    assert "\ntensord.v1.Compute\n" in output
    assert "rpc Call ( .tensord.v1.CallRequest )" in output
    reply = json.loads(output[output.index("\n{\n") :])
    assert reply["outputs"] == json.loads(printed)["outputs"]
