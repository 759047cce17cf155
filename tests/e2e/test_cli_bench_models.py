"""tensorctl bench --model, against a server that is not tensord."""

import itertools
import json
import re

import numpy as np
import pytest
from harness.daemon import ROOT
from harness.model_mock import ModelMock
from harness.tensorctl import Tensorctl

SHORT = ("--requests=3", "--warmup=0")
TOKENS = dict.fromkeys(("input_ids", "attention_mask", "token_type_ids"), ("INT64", [-1, -1]))
IMAGE = {"image": ("FP32", [-1, 3, -1, -1]), "scale": ("FP16", [-1]), "flag": ("BOOL", [1])}
ROWS = {"x": ("FP32", [-1, 4])}


def bench(mock, *words, folder=None):
    return Tensorctl(mock.address, folder).json("bench", "--model=m", *SHORT, *words)


def test_it_needs_only_the_metadata_and_inference():
    with ModelMock(TOKENS) as mock:
        report = bench(mock, "--shape=2x5", "--model-version=7")
    assert mock.methods == {"ModelMetadata", "ModelInfer"}
    assert (report["requests"], report["errors"], report["model"]) == (3, 0, "m")
    assert report["title"].startswith("m(input_ids i64 [2,5], attention_mask i64 [2,5], ")
    assert [request.model_version for request in mock.requests] == ["7"] * 4
    assert [np.unique(x).tolist() for x in mock.inputs[-1].values()] == [[1], [1], [0]]


@pytest.mark.parametrize(
    ("inputs", "words", "shapes"),
    [
        (TOKENS, [], [(1, 1)] * 3),
        (TOKENS, ["--shape=9", "--batch-size=4"], [(4, 9)] * 3),
        (TOKENS, ["--shape=input_ids:2,9"], [(2, 9)] * 3),
        (TOKENS, ["--shape=attention_mask=3x7", "--shape=5"], [(3, 5), (3, 7), (3, 5)]),
        (TOKENS, ["input_ids=[[5,6,7],[8,9,10]]"], [(2, 3)] * 3),
        (IMAGE, ["--shape=2x3x4x5"], [(2, 3, 4, 5), (2,), (1,)]),
        (IMAGE, ["--shape=3x4x5", "--batch-size=6"], [(6, 3, 4, 5), (6,), (1,)]),
        (ROWS, [], [(1, 4)]),
        (ROWS, ["--batch-size=8"], [(8, 4)]),
        (ROWS, ["--shape=0x4"], [(0, 4)]),
        ({"x": ("BF16", [-1]), "y": ("UINT8", [-1])}, ["--shape=6"], [(6,), (6,)]),
        ({"a:0": ("INT8", [-1]), "s": ("FP64", [])}, ["--shape=a:0:3"], [(3,), ()]),
    ],
)
def test_shapes(inputs, words, shapes):
    with ModelMock(inputs) as mock:
        bench(mock, *words)
    assert [x.shape for x in mock.inputs[-1].values()] == shapes


def test_elements_are_given_drawn_or_filled(tmp_path):
    types = np.arange(200).reshape(2, 100)
    np.save(tmp_path / "types.npy", types)
    words = ("input_ids=5..7", "attention_mask=3", "token_type_ids=types.npy")
    with ModelMock(TOKENS | ROWS) as mock:
        for seed in (1, 1, 2):
            bench(mock, *words, f"--seed={seed}", folder=tmp_path)
    first, again, other = mock.inputs[::4]
    assert np.unique(first["input_ids"]).tolist() == [5, 6, 7]
    assert np.array_equal(first["attention_mask"], np.full((2, 100), 3))
    assert np.array_equal(first["token_type_ids"], types)
    assert first["x"].min() >= 0 and first["x"].max() <= 1
    assert np.array_equal(first["x"], again["x"]) and not np.array_equal(first["x"], other["x"])


@pytest.mark.parametrize(
    ("inputs", "words", "cause"),
    [
        (ROWS, ["--shape=2x5"], "no input takes the shape [2,5]; 'x' is [-1,4]"),
        (ROWS, ["--shape=y=4"], "'y' is not among the model's inputs, which are 'x' (f32 [-1,4])"),
        (ROWS, ["--shape=2x4", "--batch-size=3"], "but the batch size is 3"),
        (ROWS, ["x=f64:[[1,2,3,4]]"], "must be f32"),
        (ROWS, ["x=[1,2]"], "which [2] does not fit"),
        (ROWS, ["x=@w"], "cannot be resident"),
        (ROWS, ["x=1", "x=2"], "given twice"),
        (ROWS, ["x=2..1"], "the lower end comes first"),
        (ROWS, ["x.npy"], "is not NAME=INPUT"),
        (ROWS, ["--dtype=f16"], "--dtype cannot go with --model"),
        (IMAGE, ["--shape=1x4x4x4"], "has the shape [-1,3,-1,-1], which [1,4,4,4] does not fit"),
        (TOKENS, ["input_ids=0.5"], "input 'input_ids'"),
        ({"x": ("INT8", [2])}, ["x=0..300"], "which i8 cannot hold"),
        ({"x": ("INT8", [2])}, ["--batch-size=2"], "no input has a free first axis"),
        ({"text": ("BYTES", [1])}, [], "the datatype 'BYTES'"),
    ],
)
def test_wrong_usage_sends_nothing(inputs, words, cause):
    with ModelMock(inputs) as mock:
        assert cause in Tensorctl(mock.address).fails("bench", "--model=m", *words, status=2)
    assert not mock.requests


def test_failures_before_the_load():
    with ModelMock(ROWS, compute=lambda _: 1 / 0) as mock:
        ctl = Tensorctl(mock.address)
        assert "no such model here" in ctl.fails("bench", "--model=other")
        assert "less than 2 GiB" in ctl.fails("bench", "--model=m", "--batch-size=2000000000")
        assert "the first call failed" in ctl.fails("bench", "--model=m")
        assert "add --model" in ctl.fails("bench", "add", "--batch-size=2", status=2)


@pytest.mark.parametrize(
    ("later", "cause"),
    [
        (lambda x: {"x": x * 1.01}, None),
        (lambda x: {"x": x + 1}, "in the first reply"),
        (lambda x: {"x": x * np.nan}, "is nan"),
        (lambda x: {"x": np.tile(x, (2, 1))}, "it is f32[2,4], and was f32[1,4]"),
        (lambda x: {"x": x.astype("f8")}, "the metadata says f32[-1,4]"),
        (lambda x: {"y": x}, "output 'x': it is missing"),
    ],
)
def test_a_reply_is_held_to_the_metadata_and_to_the_first(later, cause):
    calls = itertools.count()
    with ModelMock(ROWS, compute=lambda given: later(given["x"]) if next(calls) else given) as mock:
        ctl = Tensorctl(mock.address)
        _, err = ctl.finish(ctl.start("bench", "--model=m", *SHORT), status=1 if cause else 0)
        assert (cause or "") in err
        assert bench(mock, "--no-check")["requests"] == 3


@pytest.mark.parametrize("shape", [[], [-1]])
def test_an_output_of_unknown_rank_may_have_any(shape):
    with ModelMock(ROWS, {"x": ("FP32", shape)}) as mock:
        assert bench(mock)["requests"] == 3


def test_sweeps_rates_thresholds_and_reports(tmp_path):
    with ModelMock(TOKENS, typed=True) as mock:
        report = bench(mock, "--sweep=shape=1x3..4x3", "--html=a.html", folder=tmp_path)
        assert [run["label"] for run in report["runs"]] == ["1x3", "2x3", "4x3"]
        assert [x["input_ids"].shape for x in mock.inputs[::4]] == [(1, 3), (2, 3), (4, 3)]
        for text in (
            (tmp_path / "a.html").read_text(),
            Tensorctl(mock.address)("bench", "--model=m", *SHORT),
        ):
            assert "the latency is not split" in text and "compute" not in text
        assert len(bench(mock, "--sweep=concurrency=1,2", "--connections=2")["runs"]) == 2
        assert bench(mock, "--rate=200", "--arrival=poisson")["requests"] == 3
        Tensorctl(mock.address)("bench", "--model=m", *SHORT, "--threshold=p50<1us", status=1)


def test_a_scenario(tmp_path):
    np.save(tmp_path / "ids.npy", np.full((1, 6), 42))
    (tmp_path / "s.yaml").write_text("""
        shape: 3
        mix:
          - {model: m, name: given, version: 2, inputs: {input_ids: {file: ids.npy}}, shape: 6}
          - {model: m, batch_size: 2, shapes: [4, 5], inputs: {input_ids: {range: [7, 7]}}}
          - {model: m, inputs: {input_ids: 9, attention_mask: {shape: 8, value: 0}}}
    """)
    with ModelMock(TOKENS) as mock:
        report = Tensorctl(mock.address).json("bench", "--scenario", tmp_path / "s.yaml", *SHORT)
    assert [each["name"] for each in report["entries"]] == ["given", "m [4]", "m [5]", "m"]
    sent = [(x["input_ids"].shape, x["input_ids"].max()) for x in mock.inputs[:4]]
    assert sent == [((1, 6), 42), ((2, 4), 7), ((2, 5), 7), ((1, 3), 9)]
    assert mock.inputs[3]["attention_mask"].tolist() == [[0] * 8]
    assert mock.requests[0].model_version == "2"


def test_the_scenario_in_the_manual(tmp_path):
    (text,) = re.findall(r"```yml\n(.*?)```", (ROOT / "docs" / "scenarios.md").read_text(), re.S)
    np.save(tmp_path / "cat.npy", np.ones((1, 3), "f4"))
    with ModelMock(TOKENS | {"input": ("FP32", [-1, 3])}) as mock:
        feed = re.sub(r"model: \w+", "model: m", text).encode()
        report = Tensorctl(mock.address, tmp_path).json("bench", "--scenario=-", *SHORT, feed=feed)
    assert (len(report["entries"]), report["errors"]) == (3, 0)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"model": "m", "dtype": "f16"}, "mix[0].dtype: a model does not take this"),
        ({"op": "add", "batch_size": 2}, "mix[0].batch_size: this is only for a model"),
        ({"model": "m", "op": "add"}, "model"),
        ({"model": "m", "inputs": {"x": {"file": "a.npy", "shape": 4}}}, "file"),
        ({"model": "m", "inputs": {"x": "a.npy"}}, "{file: ids.npy}"),
        ({"model": "m", "inputs": {"z": 1}}, "mix[0].model: 'z' is not among"),
    ],
)
def test_mistakes_in_a_scenario(entry, cause):
    with ModelMock(ROWS) as mock:
        text = json.dumps({"mix": [entry]}).encode()
        assert cause in Tensorctl(mock.address).fails("bench", "--scenario=-", feed=text, status=2)
    assert not mock.requests
