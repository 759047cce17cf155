"""Each kind of bad request gets its code, its reason and its cause, and the daemon serves on."""

import random

import grpc
import numpy as np
import pytest
from harness.daemon import Daemon
from harness.stock import CALL, MIB, Client, refusal, request

X = np.ones((2, 3), "f4")
BAD = ("INVALID_ARGUMENT", "BAD_REQUEST")
MALFORMED = ("INVALID_ARGUMENT", "MALFORMED")
UNKNOWN_FIELD = ("INVALID_ARGUMENT", "UNKNOWN_FIELD")
TOO_LARGE = ("RESOURCE_EXHAUSTED", "TOO_LARGE")
NO_DEVICE = ("FAILED_PRECONDITION", "NO_DEVICE")
UNKNOWN_OP = ("NOT_FOUND", "UNKNOWN_OP")


def relu(dtype="f32", shape=(2,), dry_run=False, **elements):
    return request(
        "relu", {"tensor": {"dtype": dtype, "shape": shape, **elements}}, dry_run=dry_run
    )


def sum_with(**attrs):
    return request("sum", X, attrs=attrs)


KEEPDIMS = request("", attrs={"keepdims": {"bool_value": True}})

CASES = {
    "no op": (b"", UNKNOWN_OP, "no op"),
    "unknown op": (request("sigmod", X), UNKNOWN_OP, "'sigmoid'"),
    "unknown op with a bad input": (request("\x1b[2J", {}), UNKNOWN_OP, r"'\x1b[2J'"),
    "long op": (request("é" * 50_000, X), UNKNOWN_OP, "...'"),
    "arity": (request("add", X), BAD, "add: takes 2 inputs, got 1"),
    "many inputs": (request("add", *[{}] * 5000), BAD, "got 5000 inputs"),
    "empty operand": (request("add", X, {}), BAD, "add: input 2: it is neither"),
    "empty scalar": (request("add", X, {"scalar": {}}), BAD, "scalar has no value"),
    "unknown dtype": (relu("f33"), BAD, "relu: input 1: unknown dtype 'f33'"),
    "dtypes that do not mix": (request("add", np.uint64([1]), np.int8([1])), BAD, "u64"),
    "rank": (relu(shape=[1] * 17, data=bytes(4)), BAD, "rank 17 is over the limit of 16"),
    "negative extent": (relu(shape=[-1]), BAD, "negative"),
    "overflow": (relu(shape=[2**32, 2**32]), BAD, "overflows"),
    "short data": (relu(data=bytes(7)), BAD, "f32[2] needs 8 bytes of data, and has 7"),
    "long data": (relu(data=bytes(9)), BAD, "and has 9"),
    "no data for a terabyte": (relu(shape=[2**38]), BAD, "and has 0"),
    "short data in a dry run": (relu(data=bytes(7), dry_run=True), BAD, "and has 7"),
    "few values": (relu(values=[1]), BAD, "needs 2 values, and the list has 1"),
    "two forms": (relu(values=[1], int_values=[1]), BAD, "more than one of"),
    "value out of range": (relu("u8", values=[1, 256]), BAD, "element 1: 256 is out of range"),
    "value that was rounded": (relu("i64", values=[1, -(2**53) - 1]), BAD, "in int_values or"),
    "many values": (relu(shape=[65537], int_values=[0] * 65537), TOO_LARGE, "limit of 65536"),
    "megabytes of values": (relu(values=[0] * 300_000), TOO_LARGE, "the limit is 2 MiB"),
    "many values back": (
        request("relu", np.zeros(65537, "i1"), as_values=True),
        TOO_LARGE,
        "65537 elements, and the limit with as_values is 65536",
    ),
    "broadcast": (request("add", X, np.ones(4, "f4")), BAD, "[2,3] and [4] do not broadcast"),
    "a terabyte by broadcast": (
        request("add", np.ones((MIB, 1), "i1"), np.ones(MIB, "i1")),
        TOO_LARGE,
        "add: the result i8[1048576,1048576] has 1 TiB",
    ),
    "division by zero": (
        request("div", np.ones(MIB, "i1"), np.zeros(MIB, "i1")),
        ("INVALID_ARGUMENT", "ARITHMETIC"),
        "zero",
    ),
    "unknown attribute": (sum_with(axes={"int_value": 0}), BAD, "'axes'"),
    "attribute's type": (sum_with(axis={"string_value": "0"}), BAD, "axis"),
    "attribute's range": (sum_with(axis={"int_value": 2}), BAD, "out of range"),
    "empty attribute": (sum_with(axis={}), BAD, "attribute 'axis': it has no value"),
    "attribute with a key alone": (sum_with() + b"\x1a\x06\x0a\x04axis", BAD, "has no value"),
    "attribute twice": (sum_with() + KEEPDIMS * 2, MALFORMED, "the key 'keepdims' twice"),
    "unknown contract": (request("relu", X, require=["fast"]), BAD, "'fast'"),
    "contract not given": (
        request("gelu", X, require=["deterministic", "exact"]),
        ("FAILED_PRECONDITION", "CONTRACT"),
        "exact",
    ),
    "absent device": (request("relu", X, device="cuda:0"), NO_DEVICE, "this daemon has cpu"),
    "unknown device": (request("relu", X, device="tpu\n"), NO_DEVICE, r"'tpu\x0a'"),
    "cut off": (request("relu", X)[:-1], MALFORMED, "field 2 of CallRequest is cut off"),
    "not protobuf": (b'{"op": "add"}', MALFORMED, "invalid tag"),
    "wire type": (b"\x08\x01", MALFORMED, "CallRequest.op has the wrong wire type"),
    "invalid UTF-8": (b"\x0a\x02\xc0\x80", MALFORMED, "CallRequest.op is not valid UTF-8"),
    "NUL": (request("relu\0x", X), MALFORMED, "NUL"),
    "unknown field": (sum_with() + b"\xf8\x06\x01", UNKNOWN_FIELD, "CallRequest has no field 111"),
    "nested unknown field": (b"\x12\x04\x0a\x02\x78\x01", UNKNOWN_FIELD, "Tensor has no field 15"),
    "a flood of empty parts": (b"\x12\x02\x0a\x00" * 1_000_000, TOO_LARGE, "limit"),
}


@pytest.fixture(scope="module")
def client(daemon):
    with Client(daemon.address) as connected:
        yield connected


def assert_refused(client, future, expected, cause):
    code, reason, message = refusal(future)
    assert (code, reason) == expected, message
    assert cause in message
    client.assert_settled()


@pytest.mark.parametrize("name", CASES)
def test_bad_request(client, name):
    message, expected, cause = CASES[name]
    assert_refused(client, client.start(message), expected, cause)


@pytest.mark.parametrize("value", ["", "-1", "12k", "1e3", "9" * 30])
def test_bad_length_header(client, value):
    future = client.start(request("relu", X), metadata=[("tensord-bytes", value)])
    assert_refused(client, future, BAD, "tensord-bytes")


def test_oversized_headers(daemon, client):
    """gRPC sometimes closes the connection that they came on, so they get one of their own."""
    assert client.send(request("relu", X), metadata=[("padding", "a" * 7000)]).outputs
    with Client(daemon.address) as own:
        own.status()
        future = own.start(request("relu", X), metadata=[("padding", "a" * 20_000)])
        assert_refused(client, future, ("RESOURCE_EXHAUSTED", None), "metadata size")


def test_no_message(client):
    future = client.channel.stream_unary(CALL).future(iter([]), timeout=60)
    assert_refused(client, future, MALFORMED, "no complete request")


@pytest.mark.parametrize("path", ["/tensord.v1.Compute/Nothing", "/other.Service/Call"])
def test_unknown_method(client, path):
    future = client.method(path).future(b"", timeout=60)
    assert_refused(client, future, ("UNIMPLEMENTED", "UNIMPLEMENTED"), path)


def test_other_methods_are_as_strict(client):
    status = client.method("/tensord.v1.Compute/Status")
    assert_refused(client, status.future(b"\x08\x01", timeout=60), UNKNOWN_FIELD, "field 1")
    assert_refused(client, status.future(bytes(MIB), timeout=60), TOO_LARGE, "16 KiB")


def test_compression_is_refused(client):
    future = client.start(request("relu", np.zeros(MIB, "i1")), compression=grpc.Compression.Gzip)
    assert_refused(client, future, ("UNIMPLEMENTED", "UNIMPLEMENTED"), "takes no gzip")


def test_damaged_requests_never_get_an_internal_error(client):
    rng = random.Random(1)
    whole = request("sum", X, attrs={"axis": {"list_value": {"items": [{"int_value": 1}]}}})
    codes = set()
    for _ in range(500):
        damaged = bytearray(whole)
        damaged[rng.randrange(len(whole))] = rng.randrange(256)
        codes.add(client.start(bytes(damaged)).code().name)
    assert codes == {"OK", "INVALID_ARGUMENT", "NOT_FOUND"}
    client.assert_settled()


def test_a_clients_text_cannot_forge_a_log_line():
    with Daemon("--device", "cpu", "--log-level", "debug") as daemon, Client(daemon.address) as own:
        refusal(own.start(request("x\nforged\x1b[0m")))
        assert r"UNKNOWN_OP: unknown op 'x\x0aforged\x1b[0m'" in daemon.log()
