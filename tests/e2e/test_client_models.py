"""Models on the daemon, through tensorctl and the Python client."""

import hashlib

import numpy as np
import pytest
import tensord
from harness.models import make_model, one_op_model, save_model, serve_models
from harness.tensorctl import Tensorctl, assert_same
from harness.watch import Calls
from onnx import helper

TOKENS = {"ann": "tdk_ann", "root": "tdk_root"}


def lookup_model():
    """rows = table[ids], and twice that."""
    nodes = [
        helper.make_node("Gather", ["table", "ids"], ["rows"]),
        helper.make_node("Add", ["rows", "rows"], ["twice"]),
    ]
    outputs = dict.fromkeys(("rows", "twice"), ("float32", ("b", "s", 2)))
    table = np.arange(6, dtype="f4").reshape(3, 2)
    return make_model(nodes, {"ids": ("int64", ("b", "s"))}, outputs, {"table": table})


@pytest.fixture
def served(tmp_path):
    root = tmp_path / "models"
    save_model(root, "lookup", lookup_model(), config="max_batch_size: 8 dynamic_batching {}")
    save_model(root, "sign", one_op_model("Abs"), 1)
    save_model(root, "sign", one_op_model("Neg"), 2, config="version_policy { all {} }")
    save_model(root, "broken", b"not a model")
    config = tmp_path / "tensord.yaml"
    config.write_text(
        "tenants:\n"
        + "".join(
            f"  - {{name: {name}, admin: {name == 'root'},"
            f" token_sha256: {hashlib.sha256(token.encode()).hexdigest()}}}\n"
            for name, token in TOKENS.items()
        )
    )
    with serve_models(root, "--config", config) as daemon:
        yield daemon


def code_of(function, *arguments, **keywords):
    with pytest.raises(tensord.Error) as raised:
        function(*arguments, **keywords)
    return raised.value.code


def test_python(served):
    with tensord.connect(served.address, token=TOKENS["ann"]) as td:
        got = td.infer("lookup", {"ids": np.array([[2], [0]])})
        assert_same(got["twice"], np.array([[[8, 10]], [[0, 2]]], "f4"))
        assert list(td.infer("lookup", td.put([[1]]) * 2, outputs=["rows"])) == ["rows"]
        assert [td.infer("sign", [3], version=v)["y"][0] for v in (1, "2", None)] == [3, -3, -3]
        assert code_of(td.infer, "lookup", [[3]]) == "INVALID_ARGUMENT"
        assert code_of(td.infer, "lookup", np.ones((1, 1))) == "INVALID_ARGUMENT"
        assert (
            code_of(td.infer, "other", x=np.ones(1)) == code_of(td.models, "other") == "NOT_FOUND"
        )
        assert code_of(td.infer, "sign", x=np.ones(1), timeout=0) == "DEADLINE_EXCEEDED"
        assert code_of(td.unload_model, "sign") == "PERMISSION_DENIED"

        broken, lookup, *signs = td.models()
        assert (broken.state, bool(broken.reason), broken.inputs) == ("UNAVAILABLE", True, ())
        assert [(each.name, each.version) for each in signs] == [("sign", "1"), ("sign", "2")]
        assert lookup.inputs == (tensord.ModelPort("ids", np.dtype("i8"), (-1, -1)),)
        assert (lookup.device, lookup.precision, lookup.max_batch_size) == ("cpu", "f32", 8)
        assert (lookup.dynamic_batching, lookup.requests, lookup.batch_sizes[2]) == (True, 2, 1)

    with tensord.connect(served.address) as td:
        assert code_of(td.infer, "sign", x=np.ones(1, "f4")) == "UNAUTHENTICATED"
    with tensord.connect(served.address, token=TOKENS["root"]) as td:
        td.unload_model("sign")
        assert {each.state for each in td.models("sign")} == {"UNAVAILABLE"}
        td.load_model("sign")
        assert td.infer("sign", [1])["y"][0] == -1


@pytest.mark.parametrize("model", ["broken", "sign"])
def test_a_model_that_does_not_serve_is_not_waited_for(served, model, monkeypatch):
    root = Tensorctl(served.address, TENSORD_TOKEN=TOKENS["root"])
    root("models", "unload", "sign")
    calls = Calls(monkeypatch)
    with tensord.connect(served.address, token=TOKENS["ann"]) as td:
        assert code_of(td.infer, model, x=np.ones(1, "f4")) == "UNAVAILABLE"
    assert calls.take() == ["ModelInfer"]
    assert "(MODEL_UNAVAILABLE)" in root.fails("infer", model, "x=[1]")


def test_tensorctl(served):
    ann, root = (Tensorctl(served.address, TENSORD_TOKEN=token) for token in TOKENS.values())
    assert ann("infer", "sign", "[1,-2]", "--model-version=1") == "y: f32 [2]\n[1. 2.]\n"
    ann("put", "ids", "[[2],[0]]")
    assert ann.json("infer", "lookup", "ids=@ids")["outputs"]["rows"]["values"] == [4, 5, 0, 1]
    assert "INVALID_ARGUMENT" in ann.fails("infer", "lookup", "f32:[[1]]")

    (lookup,) = ann.json("models", "lookup")["models"]
    assert lookup["inputs"] == [{"name": "ids", "dtype": "i64", "shape": [-1, -1]}]
    assert (lookup["state"], lookup["device"], lookup["max_batch_size"]) == ("READY", "cpu", 8)
    assert (lookup["batch_sizes"], lookup["mean_batch_size"]) == ([{"size": 2, "runs": 1}], 2)
    text = ann("models")
    for part in (
        "broken version 1: UNAVAILABLE\n  reason    ",
        "lookup version 1: READY on cpu in f32",
        "  output    twice: f32 [-1,-1,2]\n  batching  up to 8",
        "  batches   1, of mean size 2.00: 1 of size 2\n",
    ):
        assert part in text

    assert ann.json("models", "other", status=1)["error"]["code"] == "NOT_FOUND"
    assert "neither load nor unload" in ann.fails("models", "drop", "sign", status=2)
    assert "PERMISSION_DENIED" in ann.fails("models", "unload", "sign")
    assert "READY" not in root("models", "unload", "sign")
    assert root("models", "load", "sign").count("READY") == 2
    root.fails("models", "load", "broken")


def test_bench_mixes_models_and_ops(served):
    ctl = Tensorctl(served.address, TENSORD_TOKEN=TOKENS["ann"])
    load = ("--requests=40", "--warmup=0", "--concurrency=4")
    report = ctl.json("bench", "--model=lookup", "--shape=5", "--batch-size=2", *load)
    assert (report["requests"], report["errors"]) == (40, 0)
    assert ctl.json("models", "lookup")["models"][0]["requests"] == 41
    scenario = b"mix: [{op: add}, {model: sign, version: 1, shape: 7}]"
    report = ctl.json("bench", "--scenario=-", *load, feed=scenario)
    assert [each["errors"] for each in report["entries"]] == [0, 0]
    assert min(each["requests"] for each in report["entries"]) >= 15
