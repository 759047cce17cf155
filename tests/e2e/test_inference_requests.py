"""Requests of the inference protocol, written by hand: their forms, limits and guards."""

import gzip
import http.client
import json
import os
import random
import signal
import socket
import ssl
import struct
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager

import grpc
import numpy as np
import pytest
from harness.echo_models import extremes, json_input, post, save_echo_models
from harness.marks import plain_build_only
from harness.models import ModelClient, arrays_of, infer_request, pb, serve_models
from harness.puppet import Puppet
from harness.stock import MIB, process_mib, refusal, wait_until
from harness.tenants import SharedDaemon
from harness.web import HTTP, Metrics, ask, connection_to, get, raw_socket

LENGTH = "Inference-Header-Content-Length"
GOOD = json.dumps({"inputs": [json_input([1, 2])]}).encode()
X = {"x": np.ones(2, "f4")}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return save_echo_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def served(root):
    """It has two threads for HTTP."""
    with serve_models(root, "--max-message", "4MiB", "--threads", 8) as daemon:
        yield daemon


def data_of(reply):
    assert reply.code == 200, reply.text
    return json.loads(reply.text)["outputs"][0]["data"]


def error_of(reply):
    assert reply.headers["Content-Type"] == "application/json"
    return reply.code, json.loads(reply.text)["error"]


def head(length, *more, model="negate"):
    lines = [f"POST /v2/models/{model}/infer HTTP/1.1", f"Content-Length: {length}", *more]
    return "\r\n".join([*lines, "Host: localhost", "", ""]).encode()


def read_reply(sock):
    reply = http.client.HTTPResponse(sock)
    reply.begin()
    return reply.status, reply.read()


def test_a_reply_has_the_protocols_fields_and_the_fewest_digits(served):
    reply = post(served, "negate/versions/1", {"id": "<é>", "inputs": [json_input([0.1, 0, 3e38])]})
    assert reply.text == (
        '{"id":"\\u003cé\\u003e","model_name":"negate","model_version":"1","outputs":'
        '[{"name":"y","datatype":"FP32","shape":[3],"data":[-0.1,-0.0,-3e38]}]}'
    )


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbf" + json.dumps(json.loads(GOOD), indent="\t").replace("\n", "\r\n").encode(),
        json.dumps(json.loads(GOOD), sort_keys=True),
        {"inputs": [json_input([[1], [2]], shape=[2])], "id": None, "outputs": [], "new": [{}]},
        {"inputs": [json_input(["1", "2e0"], parameters={"content_type": "np"})]},
        [GOOD[:9], GOOD[9:]],
    ],
    ids=["saved on Windows", "data first", "nested and unknown", "quoted", "chunked"],
)
def test_other_spellings_give_the_same(served, body):
    assert data_of(post(served, "negate", body)) == [-1, -2]


def binary_input(size):
    return {"inputs": [json_input(None, shape=[2], parameters={"binary_data_size": size})]}


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b"", "the request must be an object, but the text ends"),
        (GOOD[:-3], "but the text ends"),
        (GOOD + b"\n x", "line 2, column 2: what follows the value must be nothing"),
        (GOOD.replace(b"2]}", b"2,]}"), "an element must be a number, but there is ']}]}'"),
        (GOOD.replace(b'"', b"'"), "a key must be a string in double quotes"),
        (GOOD.replace(b'"x"', b'"\xe9"'), "not UTF-8"),
        (GOOD.replace(b'"x"', rb'"x\u0000"'), "cannot have a NUL"),
        (GOOD.replace(b'"name"', b'"data": [], "name"'), "the key 'data' comes twice"),
        (GOOD.decode().encode("utf-16"), "UTF-16"),
        (gzip.compress(GOOD, mtime=0), "Content-Encoding"),
        (b'{"a":' + b"[" * 100_000, "nested over 64 deep"),
        ({"instances": [1]}, "the key 'inputs' is missing"),
        ({"inputs": [{"data": [1]}]}, "inputs[0]: the key 'name' is missing"),
        ({"inputs": [json_input(None, shape=[2])]}, "input 'x': it has neither data nor"),
        (
            {"inputs": [json_input(shape=[1 << 40])]},
            "takes 1099511627776 elements, and the data has 2",
        ),
        ({"inputs": [json_input(shape=[-1])]}, "negative"),
        ({"inputs": [json_input(shape=[1] * 17)]}, "at most 16 axes"),
        ({"inputs": [json_input([1, None])]}, "must be a number, but there is 'null"),
        (
            {"inputs": [json_input([1, 256], "UINT8")]},
            "element 1: '256' is not a whole number that",
        ),
        ({"inputs": [json_input([1.5], "INT64")]}, "'1.5' is not a whole number that INT64 holds"),
        ({"inputs": [json_input([[1, 2, 3]] * 2, shape=[3, 2])]}, "not nested as the shape [3,2]"),
        ({"inputs": [json_input(datatype="float32")]}, "the datatype 'float32' is not one of"),
        ({"inputs": [], "parameters": {"timeout": -1}}, "timeout must be a whole number"),
        (binary_input(7), "FP32 [2] takes 8 bytes, and the data has 7"),
        (binary_input(8), f"0 bytes are left after the JSON, whose length {LENGTH} must give"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_a_wrong_body_is_told_why(served, body, words):
    code, error = error_of(post(served, "negate", body))
    assert (code, words in error) == (400, True), error


@pytest.mark.parametrize(
    ("headers", "body", "code", "words"),
    [
        ({LENGTH: "-1"}, GOOD, 400, "must be a number of bytes"),
        ({LENGTH: "999"}, GOOD, 400, f"is 999, and the body has {len(GOOD)} bytes"),
        ({LENGTH: len(GOOD)}, GOOD + b"abc", 400, "ends with 3 bytes"),
        ({LENGTH: 0}, b"abcde", 400, "takes 4 bytes, and the data has 5"),
        ({"Content-Encoding": "br"}, GOOD, 415, "use gzip, deflate or none"),
        ({"Content-Encoding": "gzip"}, GOOD, 400, "not as its Content-Encoding says"),
        ({"Content-Encoding": "gzip"}, gzip.compress(GOOD)[:-9], 400, "cut off"),
        ({"Content-Encoding": "gzip"}, gzip.compress(bytes(8 * MIB)), 413, "inflates to at least"),
        ({"Content-Length": 1 << 40}, b"", 413, "4 MiB (--max-message)"),
        ({}, [bytes(MIB)] * 5, 413, "4 MiB (--max-message)"),
        ({"Origin": "https://page.example"}, GOOD, 403, "web pages"),
        ({"Host": "page.example"}, GOOD, 403, "Host"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_wrong_framing_is_told_why(served, headers, body, code, words):
    got, error = error_of(post(served, "negate", body, headers=headers))
    assert (got, words in error) == (code, True), error


def test_an_escape_cannot_hide_part_of_a_path(served):
    for path in ("/v2/models/negate%00x", "/v2/models/negate%2Fready"):
        assert get(served, path).code == 404


def test_json_that_would_pass_the_limit_is_refused(served):
    x = np.random.default_rng(0).random(MIB // 2, "f4")
    text = json.dumps(
        {"inputs": [json_input(None, shape=x.shape, parameters={"binary_data_size": x.nbytes})]}
    )
    reply = post(served, "negate", text.encode() + x.tobytes(), headers={LENGTH: len(text)})
    assert reply.code == 413 and "as binary_data it is smaller" in reply.text


def test_a_bare_tensor_takes_its_shape_from_the_model(served):
    with raw_socket(served) as sock:
        sock.sendall(head(16, f"{LENGTH}: 0", model="scores") + b"0123456789abcdef")
        code, body = read_reply(sock)
    assert (code, body[-16:], json.loads(body[:-16])["outputs"][0]["shape"]) == (
        200,
        b"0123456789abcdef",
        [1, 4],
    )


def test_one_connection_takes_expect_errors_and_pipelining(served):
    with raw_socket(served) as sock:
        sock.sendall(head(len(GOOD), "Expect: 100-continue"))
        assert sock.recv(100).startswith(b"HTTP/1.1 100 ")
        sock.sendall(GOOD)
        assert read_reply(sock)[0] == 200
        sock.sendall(head(1) + b"{")
        assert read_reply(sock)[0] == 400
        packed = gzip.compress(GOOD)  # That is answered from another thread.
        pair = head(len(GOOD)) + GOOD + head(len(packed), "Content-Encoding: gzip") + packed
        sock.sendall(pair * 50 + head(len(GOOD), "Connection: close") + GOOD)
        with sock.makefile("rb") as stream:
            assert stream.read().count(b'"data":[-1.0,-2.0]') == 101
    with raw_socket(served) as sock:
        sock.sendall(head(5 * MIB, "Expect: 100-continue"))
        assert sock.recv(100).startswith(b"HTTP/1.1 413 ")


def test_hundreds_of_connections_stay_open(served):
    with ExitStack() as stack:
        links = [stack.enter_context(closing(connection_to(served))) for _ in range(300)]
        for link in links * 2:
            assert data_of(ask(link, "/v2/models/negate/infer", verb="POST", body=GOOD)) == [-1, -2]


def test_typed_contents_over_grpc(served):
    fields = {"BOOL": "bool", "INT8": "int", "INT64": "int64", "UINT16": "uint", "UINT64": "uint64"}

    def typed(datatype, field, values, **more):
        tensor = {"name": "x", "datatype": datatype, "shape": [2, 3]}
        tensor["contents"] = {f"{field}_contents": values}
        return pb.ModelInferRequest(model_name=datatype, inputs=[tensor], **more)

    with ModelClient(served.address) as client:
        for datatype, field in {**fields, "FP32": "fp32", "FP64": "fp64"}.items():
            x = extremes(datatype)
            reply = client.ask("ModelInfer", typed(datatype, field, x.ravel().tolist()))
            assert arrays_of(reply)["y"].tobytes() == x.tobytes()
        for request, words in [
            (typed("INT8", "int", [128] * 6), "128 is out of range for INT8"),
            (typed("INT8", "int", [1] * 7), "takes 6 elements, and the data has 7"),
            (typed("FP16", "fp32", [1] * 6), "FP16 goes in raw_input_contents"),
            (typed("INT8", "int", [1] * 6, raw_input_contents=[bytes(6)]), "cannot go with"),
            (typed("INT8", "int", [], raw_input_contents=[bytes(5)]), "takes 6 bytes"),
            (typed("INT8", "int", [], raw_input_contents=[b"", b""]), "one for each input"),
        ]:
            code, _, details = refusal(client.stub("ModelInfer").future(request))
            assert (code, words in details) == ("INVALID_ARGUMENT", True), details


def test_tokens_admins_and_quotas(root):
    tenants = {"ann": {"memory": "2MiB"}, "boss": {"admin": True}}
    with SharedDaemon(tenants, *HTTP, "--models", root) as daemon:
        ann, boss = daemon.tokens["ann"], daemon.tokens["boss"]
        for path in ("/v2", "/v2/models/negate", "/v2/models/negate/ready", "/v2/models/stats"):
            assert (get(daemon, path).code, get(daemon, path, ann).code) == (401, 200)
        assert post(daemon, "negate", bytes(8 * MIB)).code == 401
        assert data_of(post(daemon, "negate", GOOD, token=ann)) == [-1, -2]
        assert "ann" in error_of(post(daemon, "negate", bytes(3 * MIB), token=ann))[1]
        for verb in ("unload", "load"):
            path = f"/v2/repository/models/negate/{verb}"
            assert [get(daemon, path, t, verb="POST").code for t in (None, ann, boss)] == [
                401,
                403,
                200,
            ]
        with ModelClient(daemon.address) as stranger, ModelClient(daemon.address, ann) as client:
            assert stranger.ask("ServerReady").ready
            assert refusal(stranger.start_infer("negate", X))[1] == "BAD_TOKEN"
            assert "ann" in refusal(client.start_infer("negate", {"x": np.ones(MIB, "f4")}))[2]
            small = client.stub("ModelInfer").future(
                infer_request("negate", {"x": np.ones(MIB, "f4")}),
                metadata=client.metadata,
                compression=grpc.Compression.Gzip,
            )
            assert "ann" in refusal(small)[2]
            with pytest.raises(grpc.RpcError, match="only an admin"):
                client.unload("negate")
        method = "POST /v2/models/{model}/infer"
        assert (
            Metrics(daemon, ann)(
                "tensord_request_duration_seconds_count", tenant="ann", method=method
            )
            == 2
        )


def test_a_steady_upload_may_take_long_and_a_stalled_one_is_refunded(root):
    with serve_models(root, "--client-timeout", "1s") as daemon:
        with raw_socket(daemon) as steady, raw_socket(daemon) as stalled:
            stalled.sendall(head(64 * MIB) + b"{")
            steady.sendall(head(len(GOOD) + 6 * 65536) + GOOD)
            for _ in range(6):
                time.sleep(0.25)
                steady.sendall(b" " * 65536)
            assert read_reply(steady)[0] == 200
            assert stalled.recv(1) == b""
        wait_until(lambda: "CLIENT_TIMEOUT" in daemon.log(), "the log line")
        assert Metrics(daemon)("tensord_memory_used_bytes") < MIB


@contextmanager
def holding(root, tmp_path, *flags):
    """A daemon whose GPU holds a request, and that request's socket."""
    puppet = Puppet(tmp_path)
    with serve_models(root, "--device", "cuda:0", *flags, env=puppet.env) as daemon:
        before = len(puppet.launches())
        puppet.order("hold")
        try:
            with raw_socket(daemon) as sock:
                sock.sendall(head(len(GOOD)) + GOOD)
                wait_until(lambda: len(puppet.launches()) > before, "the launch")
                yield daemon, puppet, sock
        finally:
            (tmp_path / "hold").unlink(missing_ok=True)


def test_a_drain_waits_for_http_and_refuses_more(root, tmp_path):
    with holding(root, tmp_path) as (daemon, puppet, sock):
        daemon.process.send_signal(signal.SIGTERM)
        wait_until(lambda: get(daemon, "/v2/models/negate/ready").code == 503, "the drain")
        assert post(daemon, "negate", GOOD).headers["Tensord-Reason"] == "DRAINING"
        puppet.lift("hold")
        assert read_reply(sock)[0] == 200
        assert daemon.process.wait(30) == 0


def test_requests_that_nobody_waits_for_are_dropped(root, tmp_path):
    with holding(root, tmp_path, "--log-level", "debug") as (daemon, puppet, sock):
        with ModelClient(daemon.address) as client:
            assert refusal(client.start_infer("negate", X, timeout=0.2))[0] == "DEADLINE_EXCEEDED"
            late = infer_request("negate", X, parameters={"timeout": {"int64_param": 1}})
            assert refusal(client.stub("ModelInfer").future(late))[1] == "DEADLINE"
        assert (
            post(daemon, "negate", {"inputs": [json_input()], "parameters": {"timeout": 1}}).code
            == 504
        )
        sock.close()
        assert get(daemon, "/v2").code == 200  # By now the thread has seen it.
        puppet.lift("hold")
        wait_until(lambda: '/infer" code=CANCELLED' in daemon.log(), "the cancellation")


@plain_build_only
@pytest.mark.slow
def test_large_json_takes_little_more_memory_than_its_text(root):
    count = 4 * MIB
    body = json.dumps({"inputs": [json_input([], shape=[count])]}).encode()
    body = body.replace(b"[]", b"[" + b"0.25," * (count - 1) + b"1]")
    with serve_models(root) as daemon:
        before = process_mib(daemon.process.pid)
        assert post(daemon, "negate", body).text.count("-0.25,") == count - 1
        assert process_mib(daemon.process.pid, "VmHWM") - before < 6 * len(body) / MIB
        wait_until(lambda: process_mib(daemon.process.pid) < before + 12, "the memory to go back")


def test_large_tensors_cross_tls(root, identity):
    x = np.random.default_rng(0).random(MIB, "f4")
    with serve_models(root, "--tls-cert", identity[0], "--tls-key", identity[1]) as daemon:
        context = ssl.create_default_context(cafile=identity[0])
        with closing(connection_to(daemon, context)) as link:
            for pause in (0.2, 0):  # The pause fills the daemon's socket.
                link.request("POST", "/v2/models/negate/infer", x.tobytes(), {LENGTH: 0})
                time.sleep(pause)
                reply = link.getresponse()
                assert reply.read()[int(reply.headers[LENGTH]) :] == (-x).tobytes()
        assert (
            post(daemon, "negate", bytes(8 * MIB), tls=context, headers={LENGTH: "x"}).code == 400
        )


def test_clients_that_leave_at_any_point_leave_nothing_behind(root):
    small, large = (head(n, f"{LENGTH}: 0") + bytes(n) for n in (8, 2 * MIB))
    packed = gzip.compress(GOOD)
    requests = [small, large, head(len(packed), "Content-Encoding: gzip") + packed, head(1 << 40)]

    def come_and_go(seed):
        rng = random.Random(seed)
        for request in rng.choices(requests, k=40):
            with raw_socket(daemon) as sock:
                sock.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", seed % 2, 0))
                sock.sendall(request[: rng.choice([None, None, rng.randrange(len(request))])])
                time.sleep(rng.choice([0, 0.002]))

    def descriptors():
        return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))

    with serve_models(root, "--threads", 8) as daemon, ThreadPoolExecutor(4) as pool:
        before = descriptors()
        list(pool.map(come_and_go, range(4)))
        wait_until(lambda: descriptors() <= before, "the connections to close")
        wait_until(lambda: not Metrics(daemon)("tensord_memory_used_bytes"), "the refunds")
        assert data_of(post(daemon, "negate", GOOD)) == [-1, -2]


def test_a_stop_cuts_off_what_is_running(root, tmp_path):
    with holding(root, tmp_path, "--drain-timeout", "10ms") as (daemon, puppet, sock):
        daemon.process.send_signal(signal.SIGTERM)
        assert sock.recv(1) == b""
        puppet.lift("hold")
        assert daemon.process.wait(30) == 0
