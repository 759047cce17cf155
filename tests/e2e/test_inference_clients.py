"""Unmodified tritonclient and perf_analyzer."""

import asyncio
import queue
import time
from contextlib import contextmanager

import numpy as np
import pytest
import tritonclient.grpc
import tritonclient.grpc.aio
import tritonclient.http
import tritonclient.http.aio
from harness import perf_analyzer
from harness.echo_models import extremes, save_echo_models
from harness.models import DTYPES, one_op_model, save_model, serve_models
from tritonclient.utils import InferenceServerException

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")
GRPC, HTTP = tritonclient.grpc, tritonclient.http
X = np.array([1, -2, 3], "f4")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return save_echo_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def served(root):
    with serve_models(root) as daemon:
        yield daemon


@pytest.fixture(params=[GRPC, HTTP], ids=["grpc", "http"])
def api(request):
    return request.param


@contextmanager
def connect(api, daemon, **options):
    with api.InferenceServerClient(daemon.http if api is HTTP else daemon.address, **options) as c:
        yield c


@pytest.fixture
def client(api, served):
    with connect(api, served) as connected:
        yield connected


def inputs(api, x, datatype="FP32", name="x", **options):
    tensor = api.InferInput(name, x.shape, datatype)
    tensor.set_data_from_numpy(x, **options)
    return [tensor]


def as_json(api):
    return {"as_json": True} if api is GRPC else {}


def test_every_datatype_comes_back_bit_for_bit(api, client):
    for datatype in DTYPES:
        x = extremes(datatype)
        y = client.infer(datatype, inputs(api, x, datatype)).as_numpy("y")
        assert (y.dtype, y.shape, y.tobytes()) == (x.dtype, x.shape, x.tobytes())
    for shape in ((0, 3), (700, 1000)):
        x = np.random.default_rng(0).random(shape, "f4")
        np.testing.assert_array_equal(client.infer("FP32", inputs(api, x)).as_numpy("y"), x)


def test_json_is_as_exact_as_binary(served):
    with connect(HTTP, served) as client:
        for datatype in DTYPES.keys() - {"BF16"}:  # The client sends that only as binary.
            x = extremes(datatype)
            given = inputs(HTTP, x, datatype, binary_data=False)
            wanted = [HTTP.InferRequestedOutput("y", binary_data=False)]
            result = client.infer(datatype, given, outputs=wanted)
            assert "parameters" not in result.get_output("y")
            assert result.as_numpy("y").tobytes() == x.tobytes(), datatype


def test_the_server_and_its_models_are_described(api, client):
    assert client.is_server_live() and client.is_server_ready()
    assert client.is_model_ready("scores") and client.is_model_ready("scores", "1")
    assert not client.is_model_ready("scores", "2") and not client.is_model_ready("nothing")
    assert "statistics" in client.get_server_metadata(**as_json(api))["extensions"]
    metadata = client.get_model_metadata("scores", **as_json(api))
    assert (metadata["name"], metadata["versions"]) == ("scores", ["1"])
    assert list(map(int, metadata["inputs"][0]["shape"])) == [-1, 4]
    config = client.get_model_config("scores", "1", **as_json(api))
    config = config.get("config", config)
    assert (config["max_batch_size"], config["input"][0]["data_type"]) == (8, "TYPE_FP32")
    assert list(map(int, config["output"][0]["dims"])) == [4]
    assert "dynamic_batching" in config
    assert config["parameters"] == {
        "precision": {"string_value": "f32"},
        "note": {"string_value": '{"for": "clients"}'},
    }
    assert config["input"][0]["format"] == "FORMAT_NCHW"


def test_statistics_count_rows_and_requests(api, client):
    def counts():
        (stats,) = client.get_inference_statistics("scores", **as_json(api))["model_stats"]
        successes = stats["inference_stats"]["success"].get("count", 0)
        return np.array([int(stats.get("inference_count", 0)), int(successes)])

    before = counts()
    client.infer("scores", inputs(api, np.ones((3, 4), "f4")))
    assert list(counts() - before) == [3, 1]
    assert len(client.get_inference_statistics(**as_json(api))["model_stats"]) > len(DTYPES)


def test_classification_gives_the_highest_with_labels(api, client):
    x = np.array([[0.5, 2, 1, np.nan], [7, 7, -1, 8]], "f4")
    forms = [{"binary_data": True}, {"binary_data": False}] if api is HTTP else [{}]
    for form in forms:
        wanted = [api.InferRequestedOutput("y", class_count=2, **form)]
        y = client.infer("scores", inputs(api, x), outputs=wanted).as_numpy("y")
        assert [[t if isinstance(t, str) else t.decode() for t in row] for row in y] == [
            ['2.000000:1:the "dog"', "1.000000:2:café"],
            ["8.000000:3:fox", "7.000000:0:cat"],
        ]


def test_a_new_folder_is_listed_loaded_and_unloaded(api, client, root):
    name = f"new model é {api.__name__}"
    save_model(root, name, one_op_model("Abs"))
    index = client.get_model_repository_index(**as_json(api))
    assert name in [entry["name"] for entry in (index["models"] if api is GRPC else index)]
    client.load_model(name)
    assert list(client.infer(name, inputs(api, X)).as_numpy("y")) == [1, 2, 3]
    with pytest.raises(InferenceServerException, match="'config' is not supported"):
        client.load_model(name, config="{}")
    client.unload_model(name)
    assert not client.is_model_ready(name)


def test_a_refusal_names_the_cause_and_the_client_goes_on(api, client):
    shared = api.InferInput("x", [3], "FP32")
    shared.set_shared_memory("region", 12)
    for model, given, options, words in [
        ("nothing", inputs(api, X), {}, "nothing"),
        ("negate", inputs(api, X, name="z"), {}, "'z'.*x"),
        ("negate", inputs(api, X), {"model_version": "one"}, "version 'one'"),
        ("negate", inputs(api, X), {"sequence_id": 7}, "sequence_"),
        ("negate", inputs(api, np.array([b"a"], object), "BYTES"), {}, "tokenise"),
        ("negate", [shared], {}, "shared_memory_"),
    ]:
        with pytest.raises(InferenceServerException, match=words):
            client.infer(model, given, **options)
    result = client.infer("negate", inputs(api, X), request_id='"é"', parameters={"unknown": 1})
    assert result.get_response(**as_json(api))["id"] == '"é"'


@pytest.mark.parametrize("algorithm", ["gzip", "deflate"])
def test_requests_may_be_compressed(api, client, algorithm):
    x = np.random.default_rng(0).integers(0, 100, 100_000).astype("f4")
    ways = ("request_", "response_") if api is HTTP else ("",)
    options = {f"{way}compression_algorithm": algorithm for way in ways}
    y = client.infer("negate", inputs(api, x), **options).as_numpy("y")
    np.testing.assert_array_equal(y, -x)


def test_limits_reach_the_client_and_idling_does_no_harm(api, root):
    flags = ("--max-message", "1MiB", "--client-timeout", "1s")
    with serve_models(root, *flags) as daemon, connect(api, daemon) as client:
        with pytest.raises(InferenceServerException, match=r"1 MiB \(--max-message\)"):
            client.infer("negate", inputs(api, np.zeros(4 << 20, "f4")))
        option = {"request_" * (api is HTTP) + "compression_algorithm": "gzip"}
        with pytest.raises(InferenceServerException, match="inflates to at least"):
            client.infer("negate", inputs(api, np.zeros(4 << 20, "f4")), **option)
        for pause in (0, 1.2 * (api is HTTP)):
            time.sleep(pause)
            assert list(client.infer("negate", inputs(api, X)).as_numpy("y")) == list(-X)


def test_async_requests_get_their_own_answers(served):
    rows = [np.full((1 + i % 3, 4), i, "f4") for i in range(100)]
    with connect(HTTP, served, concurrency=16) as client:
        pending = [client.async_infer("scores", inputs(HTTP, x)) for x in rows]
        for x, request in zip(rows, pending, strict=True):
            np.testing.assert_array_equal(request.get_result().as_numpy("y"), x)
    with connect(GRPC, served) as client:
        done = queue.Queue()
        for i, x in enumerate(rows):
            given = inputs(GRPC, x)
            client.async_infer(
                "scores", given, lambda result, error: done.put(result), request_id=str(i)
            )
        for result in (done.get(timeout=60) for _ in rows):
            np.testing.assert_array_equal(result.as_numpy("y"), rows[int(result.get_response().id)])


def test_asyncio_clients(api, served):
    async def run():
        address = served.http if api is HTTP else served.address
        async with api.aio.InferenceServerClient(address) as client:
            assert await client.is_model_ready("negate")
            calls = [client.infer("negate", inputs(api, X * i)) for i in range(20)]
            return [result.as_numpy("y") for result in await asyncio.gather(*calls)]

    np.testing.assert_array_equal(asyncio.run(run()), [-X * i for i in range(20)])


@pytest.mark.parametrize("compression", [None, "gzip"])
def test_a_stream_answers_in_order_and_outlasts_a_failure(served, compression):
    replies, x = queue.Queue(), np.tile(X, 100)
    with connect(GRPC, served) as client:
        client.start_stream(
            lambda result, error: replies.put(error or result), compression_algorithm=compression
        )
        for i in range(600):
            model = "nothing" if i == 7 else "negate"
            client.async_stream_infer(model, inputs(GRPC, x * i), request_id=str(i))
        for i in range(600):
            reply = replies.get(timeout=60)
            if i == 7:
                assert "nothing" in reply.message()
            else:
                assert reply.get_response().id == str(i)
                np.testing.assert_array_equal(reply.as_numpy("y"), -x * i)


@pytest.mark.skipif(not perf_analyzer.PROGRAM, reason="perf_analyzer is not installed")
@pytest.mark.parametrize(
    "arguments",
    [
        "grpc scores -b 2 --concurrency-range 4",
        "http scores -b 2 --concurrency-range 4 --async",
        "grpc negate --shape x:16 --streaming --async",
        "http scores --input-tensor-format json --output-tensor-format json",
    ],
)
def test_perf_analyzer_measures(served, arguments):
    protocol, *rest = arguments.split()
    address = served.http if protocol == "http" else served.address

    report = perf_analyzer.analyze(protocol, address, *rest)
    assert report["Inferences/Second"] > 0
    assert "Server Queue" in report
