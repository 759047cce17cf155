"""What a folder of models becomes: layouts, versions, config.pbtxt, and memory."""

import subprocess

import numpy as np
import pytest
from harness.adders import X, added, adds
from harness.daemon import TENSORD
from harness.models import ModelClient, lookup_model, make_model, one_op_model, save_model
from harness.models import serve_models as serve
from harness.puppet import Puppet
from harness.resident import failure
from harness.stock import wait_until
from harness.tenants import SharedDaemon
from harness.web import Metrics
from onnx.helper import make_node

MIB = 1 << 20


def two_outputs():
    nodes = [make_node("Add", ["a", "b"], ["sum"]), make_node("Sub", ["a", "b"], ["difference"])]
    port = ("f4", ("n", 3))
    return make_model(nodes, {"a": port, "b": port}, {"sum": port, "difference": port})


def halves():
    ports = {"x": ("f4", ("n", 3))}, {"y": ("f4", ("n", 3))}
    weights = {"w": np.eye(3, dtype="f4") / 2}
    return make_model([make_node("MatMul", ["x", "w"], ["y"])], *ports, weights)


def reshapes():
    inputs = {"x": ("f4", ("n",)), "shape": ("i8", (2,))}
    node = make_node("Reshape", ["x", "shape"], ["y"])
    return make_model([node], inputs, {"y": ("f4", ("a", "b"))})


def ports_of(described):
    return {port.name: (port.datatype, list(port.shape)) for port in described}


RESHAPE = """max_batch_size: 4
input { name: "x" dims: [6, -1] reshape { shape: [-1, 2, 3] } }
output { name: "y" dims: [-1, 6] reshape { shape: [-1, 2, 3] } }"""
HALF = 'parameters { key: "precision" value { string_value: "f16" } }'
BAD_CONFIGS = {
    "typo": ("\nmax_bacth_size: 4", "config.pbtxt: line 2: there is no setting 'max_bacth_size'"),
    "stateful": ("sequence_batching {}", "sequence_batching is not supported"),
    "torch": ('backend: "pytorch"', "only ONNX models"),
    "misnamed": ('input { name: "z" }', "no input 'z'; the model's inputs are 'x' FP32 [-1,3]"),
    "dtype": ('input { name: "x" data_type: TYPE_FP16 }', "TYPE_FP16 here, and TYPE_FP32 in"),
    "dims": ('output { name: "y" dims: [3] }', "the shape [3] here, and [-1,3] in the model"),
    "twice": ('input [{ name: "x" }, { name: "x" }]', "'x' is there twice"),
    "reshape": ('input { name: "x" dims: 4 reshape { shape: [1, 3] } }', "from [4] to [1,3]"),
    "labels": ('output { name: "y" label_filename: "none" }', "'none': cannot read it"),
    "gpu": ("instance_group { kind: KIND_GPU }", "instance_group: there is no device 'cuda'"),
}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    policies = {"all": "all {}", "two": "latest { num_versions: 2 }"}
    policies |= {"listed": "specific { versions: [1, 10] }", "latest": None}
    for name, policy in policies.items():
        for version in (1, 2, 10):
            save_model(
                root, name, adds(version), version, policy and f"version_policy {{{policy}}}"
            )
    save_model(root, "bare", adds(5), version=".")
    save_model(root, "in a folder \u00e9", adds(6), version="1/model.onnx")
    renamed = save_model(root, "renamed", adds(7), config='default_model_filename: "a.onnx"')
    (renamed / "1/model.onnx").rename(renamed / "1/a.onnx")
    for name, number in {"lone": 8, "bare": 9}.items():
        (root / f"{name}.onnx").write_bytes(adds(number).SerializeToString())
    save_model(root, "rounds", halves(), config=HALF)
    save_model(root, "pair", two_outputs())
    save_model(root, "half", two_outputs(), config='output { name: "difference" dims: [-1, 3] }')
    order = 'input { name: "b" } output [{ name: "difference" }, { name: "sum" }]'
    save_model(root, "ordered", two_outputs(), config=order)
    strays = save_model(root, "strays", adds(1))
    for path in (strays / "config.pbtxt.txt", strays / "1/config.pbtxt"):
        path.touch()
    for name in ("config.pbtxt", "resnet.pt", "LOUD.ONNX", "README.md"):
        (root / name).touch()
    save_model(root, "reshapes", reshapes())
    save_model(root, "reshaped", adds(1, ("n", "m", 2, 3)), config=RESHAPE)
    save_model(root, "tuned", adds(1), config="model_warmup [{}] instance_group { count: 2 }")
    labelled = save_model(
        root, "labelled", adds(0), config='output { name: "y" label_filename: "labels.txt" }'
    )
    (labelled / "labels.txt").write_bytes("\ufeffant\r\n\r\ncaf\u00e9".encode())

    for name, (config, _) in BAD_CONFIGS.items():
        save_model(root, name, adds(1), config=config)
    save_model(root, "fixed", adds(1, (2, 3)), config="max_batch_size: 4")
    save_model(root, "corrupt", adds(1).SerializeToString()[:40])
    for name, file in {"engine": "model.plan", "stray": "best.onnx"}.items():
        folder = save_model(root, name, b"") / "1"
        (folder / "model.onnx").rename(folder / file)
    save_model(root, ".hidden", adds(1))
    with serve(root) as daemon, ModelClient(daemon.address) as client:
        yield daemon, client


def test_each_layout_is_served(served):
    names = ["bare", "in a folder \u00e9", "renamed", "lone"]
    assert [added(served[1], name) for name in names] == [5, 6, 7, 8]
    assert "'bare.onnx' is not served: a folder has its name" in served[0].log()
    assert Metrics(served[0]).values_of("model") >= set(names)
    served[1].load("lone")
    assert failure(added, served[1], ".hidden")[0] == "NOT_FOUND"


@pytest.mark.parametrize(
    ("name", "chosen"),
    [("latest", [10]), ("all", [1, 2, 10]), ("two", [2, 10]), ("listed", [1, 10])],
)
def test_the_policy_chooses_versions(served, name, chosen):
    client = served[1]
    assert added(client, name) == 10
    for version in (1, 2, 10):
        if version in chosen:
            assert added(client, name, model_version=str(version)) == version
        else:
            code, _, message = failure(added, client, name, model_version=str(version))
            assert code == "UNAVAILABLE" and "version_policy" in message
    assert failure(added, client, name, model_version="3")[0] == "NOT_FOUND"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        *((name, cause) for name, (_, cause) in BAD_CONFIGS.items()),
        ("fixed", "the model's input 'x' is FP32 [2,3]; export it with a dynamic first axis"),
        ("corrupt", "model.onnx"),
        ("engine", "'model.plan' is in the TensorRT format"),
        ("stray", "but there is 'best.onnx'"),
    ],
)
def test_a_bad_model_fails_alone_and_says_why(served, name, cause):
    daemon, client = served
    entry = client.index()[name, "1"]
    assert entry.state == "UNAVAILABLE" and cause in entry.reason and "/tmp" not in entry.reason
    code, _, message = failure(added, client, name)
    assert code == "UNAVAILABLE" and cause in message and cause in daemon.log()
    assert Metrics(daemon)("tensord_model_ready", model=name) == 0


def test_the_log_names_what_is_ignored(served):
    assert (
        "'tuned': these settings are ignored: model_warmup, instance_group.count" in served[0].log()
    )
    assert added(served[1], "tuned") == 1


def test_the_log_names_files_that_were_meant_to_count(served):
    log = served[0].log()
    for name in ("config.pbtxt.txt", "1/config.pbtxt", "config.pbtxt", "resnet.pt", "LOUD.ONNX"):
        assert log.count(f"'{name}' is ignored") == 1
    assert "README" not in log


def test_ports_are_in_the_configs_order(served):
    client = served[1]
    metadata = client.ask("ModelMetadata", name="ordered")
    config = client.ask("ModelConfig", name="ordered").config
    for inputs, outputs in ((metadata.inputs, metadata.outputs), (config.input, config.output)):
        assert [port.name for port in (*inputs, *outputs)] == ["b", "a", "difference", "sum"]
    got = client.infer("ordered", {"a": X * 3, "b": X})
    assert list(got) == ["difference", "sum"] and (got["sum"] == X * 4).all()


def test_precision_changes_the_arithmetic_and_not_the_types(served):
    x = X + np.float32(0.1)
    y = served[1].infer("rounds", {"x": x})["y"]
    assert y.dtype == "f4" and np.array_equal(y, x.astype("f2") / 2)


def test_outputs_come_as_asked(served):
    client, inputs = served[1], {"b": X, "a": X * 3}
    for asked in ([], ["difference"], ["difference", "sum"], ["sum"]):
        got = client.infer("pair", inputs, asked)
        assert list(got) == (asked or ["sum", "difference"])
        assert all((y == X * (4 if name == "sum" else 2)).all() for name, y in got.items())
    (name, y), *rest = client.infer("half", inputs).items()
    assert name == "difference" and (y == X * 2).all() and not rest


@pytest.mark.parametrize(
    ("inputs", "outputs", "says"),
    [
        ({"a": X, "c": X}, [], "no input 'c'; the model's inputs are 'a' FP32 [-1,3], 'b' FP32"),
        ({"a": X}, [], "input 'b' is missing; the model's inputs are 'a' FP32 [-1,3]"),
        ({"a": X, "b": X.astype("f8")}, [], "'b' is FP64 [2,3], and the model expects FP32 [-1,3]"),
        ({"a": X.T, "b": X}, [], "'a' is FP32 [3,2], and the model expects FP32 [-1,3]"),
        ({"a": X[0], "b": X}, [], "'a' is FP32 [3], and the model expects FP32 [-1,3]"),
        ({"a": X, "b": np.ones((5, 3), "f4")}, [], "Add"),
        ({"a": X, "b": X}, ["y"], "no output 'y'; the model's outputs are 'sum' FP32 [-1,3]"),
        ({"a": X, "b": X}, ["sum", "difference", "sum"], "'sum' is asked for twice"),
    ],
)
def test_a_wrong_request_is_told_what_the_model_expects(served, inputs, outputs, says):
    code, _, message = failure(served[1].infer, "pair", inputs, outputs)
    assert code == "INVALID_ARGUMENT" and says in message


def test_reshape_stands_between_the_client_and_the_model(served):
    client, x = served[1], np.arange(60, dtype="f4").reshape(2, 6, 5)
    described = client.ask("ModelMetadata", name="reshaped")
    assert ports_of(described.inputs) == {"x": ("FP32", [-1, 6, -1])}
    assert ports_of(described.outputs) == {"y": ("FP32", [-1, -1, 6])}
    assert np.array_equal(client.infer("reshaped", {"x": x})["y"], x.reshape(2, 5, 6) + 1)
    message = failure(client.infer, "reshaped", {"x": np.ones((5, 6, 1), "f4")})[2]
    assert "a batch of 5, and the model takes 1 to 4" in message


def test_labels_are_read_as_windows_saves_them(served):
    output = {"name": "y", "parameters": {"classification": {"int64_param": 3}}}
    x = {"name": "x", "datatype": "FP32", "shape": [1, 3], "contents": {"fp32_contents": [3, 2, 1]}}
    reply = served[1].ask("ModelInfer", model_name="labelled", inputs=[x], outputs=[output])
    text = reply.raw_output_contents[0].decode()
    assert ":0:ant\n" in text and text.endswith(":2:caf\u00e9") and "\r" not in text


def test_a_shape_is_planned_once_and_values_that_decide_one_are_told_apart(served):
    daemon, client = served
    before = Metrics(daemon)
    for shape in [(2, 3), (3, 2), (2, 3), (6, 1), (3, 2)]:
        y = client.infer("reshapes", {"x": X.ravel(), "shape": shape})["y"]
        assert np.array_equal(y, X.reshape(shape))
    after = Metrics(daemon)
    names = ["model_plan_misses", "model_plan_hits", "plan_cache_hits", "plan_cache_misses"]
    counts = [after(f"tensord_{n}_total") - before(f"tensord_{n}_total") for n in names]
    assert counts == [3, 2, 0, 0]


def test_plans_are_bounded_and_go_with_their_model(tmp_path):
    save_model(tmp_path, "m", one_op_model("Neg"))
    with serve(tmp_path, "--memory", "4M") as daemon, ModelClient(daemon.address) as client:
        for size in range(150):
            assert client.infer("m", {"x": np.ones(size, "f4")})["y"].tolist() == [-1] * size
        assert 0 < Metrics(daemon)("tensord_model_plan_bytes") <= 4 * MIB / 8
        assert Metrics(daemon)("tensord_model_plans") < 150
        client.unload("m")
        wait_until(lambda: Metrics(daemon)("tensord_model_plans") == 0)


def memory_used(client):
    return {device.name: device.memory_used for device in client.status().devices}


def test_weights_count_against_the_limit_once(tmp_path):
    for name in ("a", "b"):
        save_model(tmp_path, name, lookup_model(np.ones((5, MIB // 4), "f4")))
    with serve(tmp_path, "--memory", "8M") as daemon, ModelClient(daemon.address) as client:
        assert "(--memory)" in client.index()["b", "1"].reason
        assert 5 * MIB <= memory_used(client)["cpu"] < 5.5 * MIB
        client.unload("a")
        assert memory_used(client)["cpu"] == 0
        client.load("b")
        assert client.infer("b", {"ids": [[4]]})["rows"].all()


def test_weights_lie_on_the_models_devices_alone(tmp_path):
    root, table = tmp_path / "models", np.arange(MIB, dtype="i4").reshape(-1, 4)
    groups = {"anywhere": "", "both": "gpus: [0, 1]", "host": "kind: KIND_CPU"}
    for name, group in groups.items():
        save_model(root, name, lookup_model(table), config=f"instance_group {{ {group} }}")
    puppet = Puppet(tmp_path)
    daemon = serve(root, "--device", "auto", env=puppet.env)
    with daemon, ModelClient(daemon.address) as client:
        used = {name: size // MIB for name, size in memory_used(client).items()}
        assert used == {"cpu": 4, "cuda:0": 8, "cuda:1": 4}
        puppet.forget_launches()
        for name in groups:
            assert client.infer(name, {"ids": [[1]]})["rows"].tolist() == [[[4, 5, 6, 7]]]
        assert len(puppet.launches()) == 2
        puppet.order("hold")
        calls = [client.start_infer("both", {"ids": [[1]]}) for _ in range(2)]
        wait_until(lambda: len(puppet.launches()) == 4, "a launch on each GPU")
        puppet.lift("hold")
        assert all(call.result() for call in calls)


def test_the_config_file_names_the_folder(tmp_path):
    save_model(tmp_path, "m", adds(3))
    daemon = SharedDaemon({}, "--device", "cpu", config={"models": tmp_path})
    with daemon, ModelClient(daemon.address) as client:
        assert added(client, "m") == 3


@pytest.mark.parametrize("flags", [["--check-config"], ["--listen", "127.0.0.1:0"]])
def test_a_folder_that_is_not_there_stops_the_start(tmp_path, flags):
    command = [TENSORD, "--device", "cpu", "--models", tmp_path / "none", *flags]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 1 and "none: cannot read the folder: No such file" in done.stderr
