"""What td.infer and tensorctl infer send and read, seen by a server that is not tensord."""

import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy
import tensord
from harness.model_mock import ModelMock
from harness.models import DTYPES, pb
from harness.tensorctl import Tensorctl, assert_same

PAIR = {"ids": ("INT32", [-1]), "x": ("FP32", [-1, 2])}


@pytest.mark.parametrize("typed", [False, True], ids=["raw", "typed"])
def test_every_dtype_both_ways(typed, tmp_path):
    dtypes = {
        name: t for name, t in DTYPES.items() if not (typed and name.endswith(("P16", "F16")))
    }
    arrays = {name: np.array([[0, 1, -3], [-128, 5, 127]]).astype(t) for name, t in dtypes.items()}
    safetensors.numpy.save_file(arrays, tmp_path / "in.safetensors")
    with ModelMock({name: (name, [2, 3]) for name in dtypes}, typed=typed) as mock:
        with tensord.connect(mock.address) as td:
            got = td.infer("m", arrays)
        assert mock.methods == {"ModelInfer"}
        words = [f"{name}=in.safetensors:{name}" for name in dtypes]
        Tensorctl(mock.address, tmp_path)("infer", "m", *words, "-o", "out.safetensors")
    saved = safetensors.numpy.load_file(tmp_path / "out.safetensors")
    assert list(got) == list(arrays) and saved.keys() == arrays.keys()
    for name, x in arrays.items():
        assert_same(got[name], x, name)
        assert_same(saved[name], x, name)
        assert got[name].flags.writeable


def test_python_takes_any_layout_and_gives_lists_the_models_dtype():
    x = np.arange(80_000, dtype=">f4").reshape(2, -1).T
    with ModelMock(PAIR) as mock, tensord.connect(mock.address) as td:
        got = td.infer("m", {"ids": []}, x=x, version=3, timeout=60)
        assert_same(got["x"], x)
        assert_same(got["ids"], np.zeros(0, "i4"))
        assert mock.requests[-1].model_version == "3"
        assert list(td.infer("m", ids=[1], x=[[1, 2]], outputs="x")) == ["x"]
        assert_same(mock.inputs[-1]["x"], np.array([[1, 2]], "f4"))
    with ModelMock({"x": ("FP16", [])}) as mock, tensord.connect(mock.address) as td:
        assert_same(td.infer("m", 2)["x"], np.float16(2))


@pytest.mark.parametrize(
    ("arguments", "keywords", "cause"),
    [
        ([np.ones(2)], {}, "give the inputs by name: ids, x"),
        ([{"ids": [1.5]}], {}, "input 'ids': the model takes i32, which cannot hold 1.5"),
        ([{"ids": [2**31]}], {}, "cannot hold 2147483648"),
        ([{"ids": ["a"]}], {}, "input 'ids': text"),
        ([{"x": np.ones(1, complex)}], {}, "input 'x': dtype complex128"),
        ([{1: 2}], {}, "an input's name: expected a string"),
        ([{"x": 1}], {"x": 2}, "given twice"),
        ([], {"outputs": []}, "outputs is empty"),
        ([], {"version": 1.5}, "version: expected a string"),
    ],
)
def test_python_refuses(arguments, keywords, cause):
    with ModelMock(PAIR) as mock, tensord.connect(mock.address) as td:
        with pytest.raises(tensord.Error, match=cause) as raised:
            td.infer("m", *arguments, **keywords)
        assert (raised.value.code, mock.requests) == ("INVALID_ARGUMENT", [])


OUTPUT = {"name": "x", "datatype": "FP32", "shape": [2]}


@pytest.mark.parametrize(
    "response",
    [
        {"outputs": [OUTPUT], "raw_output_contents": [bytes(7)]},
        {"outputs": [OUTPUT], "raw_output_contents": [bytes(8)] * 2},
        {"outputs": [OUTPUT]},
        {"outputs": [OUTPUT | {"contents": {"fp32_contents": [1]}}]},
        {"outputs": [OUTPUT | {"shape": [-1]}], "raw_output_contents": [b""]},
        {"outputs": [OUTPUT | {"datatype": "BYTES", "contents": {"bytes_contents": [b"a", b""]}}]},
    ],
)
def test_a_reply_that_cannot_be_read(response):
    reply = pb.ModelInferResponse(**response)
    with ModelMock({"x": ("FP32", [2])}, compute=lambda _: reply) as mock:
        with tensord.connect(mock.address) as td, pytest.raises(tensord.Error) as raised:
            td.infer("m", [1, 2])
        assert raised.value.code in ("INTERNAL", "UNIMPLEMENTED")
        err = Tensorctl(mock.address).fails("infer", "m", "[1,2]")
        assert "bad reply" in err or "output 'x'" in err


def test_tensorctl_prints_and_saves(tmp_path):
    words = ("infer", "m", "x=[[1,2.5]]", "ids=[7]")
    with ModelMock(PAIR) as mock:
        ctl = Tensorctl(mock.address, tmp_path)
        assert ctl(*words) == "x: f32 [1,2]\n[[1.  2.5]]\nids: i32 [1]\n[7]\n"
        ids = {"dtype": "i32", "shape": [1]}
        assert ctl.json(*words, "--only=ids", "--model-version=7") == {
            "model": "m",
            "version": "7",
            "outputs": {"ids": ids | {"values": [7]}},
        }
        assert mock.requests[-1].model_version == "7"
        assert ctl(*words, "--only=x", "-o", "a=b.npy") == "x: f32 [1,2] written to a=b.npy\n"
        assert_same(np.load(tmp_path / "a=b.npy"), np.array([[1, 2.5]], "f4"))
        saved = ctl.json(*words, "--only=ids", "-o", "o.safetensors:k")
        assert (saved["file"], saved["outputs"]) == ("o.safetensors", {"ids": ids})
        assert list(safetensors.numpy.load_file(tmp_path / "o.safetensors")) == ["k"]

        sent = len(mock.requests)
        assert "pick one with --only" in ctl.fails(*words, "-o", "x.npy", status=2)
        assert "given twice" in ctl.fails(*words, "ids=1", status=2)
        assert "each needs its name" in ctl.fails("infer", "m", "[1]")
        assert "'ids' (i32 [-1]), 'x' (f32 [-1,2])" in ctl.fails("infer", "m", "y=1")
        assert "input 'ids'" in ctl.fails("infer", "m", "ids=[0.5]")
        assert len(mock.requests) == sent
    with ModelMock({"\x1b[2J": ("FP32", [-1, 2])}) as mock:
        assert Tensorctl(mock.address, tmp_path)("infer", "m", "a=b.npy").startswith(
            "\\x1b[2J: f32"
        )


@pytest.mark.parametrize("order", ["tensord, tritonclient.grpc", "tritonclient.grpc, tensord"])
def test_python_shares_a_process_with_tritonclient(order):
    pytest.importorskip("tritonclient")
    with ModelMock({"x": ("FP32", [1])}) as mock:
        script = f"""
import {order}
assert tensord.connect({mock.address!r}).infer("m", [2])["x"].tolist() == [2]
assert tritonclient.grpc.InferenceServerClient({mock.address!r}).get_model_metadata("m").name == "m"
"""
        subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
