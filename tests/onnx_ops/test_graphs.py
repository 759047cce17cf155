"""Graphs of several nodes, and what is refused."""

import re
from dataclasses import replace

import numpy as np
import onnx
import pytest
from harness.daemon import ROOT
from harness.onnx_cases import Case, judge, one_node
from onnx import parser

X = np.arange(6, dtype=np.float32).reshape(3, 2)
F = np.float32


def graph(body, expected=None, opset=18):
    """y from x, which is X."""
    text = (
        f'<ir_version: 9, opset_import: ["" : {opset}]> g (float[n, 2] x) => (float y) {{{body}}}'
    )
    model = parser.parse_model(text)
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return Case("", model, {"x": X}, None if expected is None else {"y": np.asarray(expected, F)})


def node(op, inputs, expected=None, opset=22, **attributes):
    dtype = np.asarray(inputs[0] if expected is None else expected).dtype
    wanted = None if expected is None else {"y0": np.asarray(expected)}
    return Case("", *one_node(op, inputs, attributes, [dtype], opset), wanted, atol=0)


def integer(name, value):
    return f"{name} = Constant <value_int = {value}> ()\n"


ROWS = "rows = SplitToSequence <keepdims = 0> (x)\n"
STACK = "y = ConcatFromSequence <axis = 0, new_axis = 1> (all)"
BYTES = np.full([1, 20000], 255, np.uint8)

RESULTS = {
    "an item of a sequence": graph(ROWS + integer("i", -2) + "y = SequenceAt (rows, i)", X[1]),
    "a split with a short last part": graph(
        integer("n", 2) + integer("i", 1) + "s = SplitToSequence (x, n) y = SequenceAt (s, i)",
        X[2:],
    ),
    "insert and erase": graph(
        ROWS + integer("i", 0) + "a = SequenceAt (rows, i) more = SequenceInsert (rows, a)\n"
        "all = SequenceErase (more, i)\n" + STACK,
        X[[1, 2, 0]],
    ),
    "a sequence of constants": graph(
        "c = Constant <value_floats = [1.0, 2.0]> () all = SequenceConstruct (c, c)\n" + STACK,
        [[1, 2], [1, 2]],
    ),
    "a loop that fills a list": graph(
        ROWS + 'n = SequenceLength (rows) none = SequenceEmpty () all = Loop (n, "", none) '
        "<body = b (int64 i, bool on, seq(float) old) => (bool still, seq(float) new) {"
        "  still = Identity (on) row = SequenceAt (rows, i) minus = Neg (row)"
        "  new = SequenceInsert (old, minus) }>\n" + STACK,
        -X,
    ),
    "a guard that never applies still broadcasts": graph(
        "c = Constant <value = bool[2, 1, 1] {0, 0}> () m = Neg (x) y = Where (c, m, x)", [X, X]
    ),
    "a log-probability next to 0": node(
        "LogSoftmax", [F([[0, -30], [5, 5]])], F([[-np.exp(-30), -30], [-np.log(2)] * 2])
    ),
    **{
        f"an absent bound is finite in {dtype}": node(
            "Clip",
            [np.array([np.inf, -np.inf, 1], dtype)],
            np.array([np.finfo(dtype).max, np.finfo(dtype).min, 1], dtype),
        )
        for dtype in ("f2", "f4", "f8")
    },
    "a backward slice with no end": node(
        "Slice", [X, *np.int64([[-1], [2**63 - 1], [0], [-1]])], X[::-1]
    ),
    "a long axis takes the very nearest": node(
        "Resize",
        [np.arange(4001, dtype=np.int32), None, None, np.int64([4000])],
        np.arange(4000, dtype=np.int32),
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    "a sequence of no steps ends with zeros": graph(
        "s = Constant <value_ints = [1, 3, 2]> () r = Reshape (x, s)"
        "w = Constant <value = float[1, 2, 2] {1, 0, 0, 1}> ()"
        "lengths = Constant <value = int32[3] {1, 0, 1}> ()"
        'all, y = RNN <hidden_size = 2, activations = ["Relu"]> (r, w, w, "", lengths, r)',
        [2 * X * [[1], [0], [1]]],
    ),
    "a sum of products past 2^24": node(
        "MatMulInteger", [BYTES[:, :999], BYTES.T[:999]], np.int32([[999 * 255**2]])
    ),
    "a very long sum of products": node(
        "MatMulInteger", [BYTES, BYTES.T], np.int32([[20000 * 255**2]])
    ),
    "a convolution's sum past 2^24": node(
        "ConvInteger", [BYTES[:, :999].reshape(1, 333, 3)] * 2, np.int32([[[999 * 255**2]]])
    ),
    "an undilated window hangs over as in PyTorch": node(
        "AveragePool",
        [F([[[1, 3, 8]]])],
        F([[[2, 8]]]),
        kernel_shape=[2],
        strides=[2],
        ceil_mode=1,
        count_include_pad=1,
    ),
}
HALF = 'parameters { key: "precision" value { string_value: "f16" } }'
RESULTS |= {
    f"{name}, in f16": replace(x, config=HALF) for name, x in RESULTS.items() if "sum" in name
}

REFUSALS = {
    "input 0 must be a tensor, not a sequence": graph(ROWS + "y = Relu (rows)"),
    "input 0 must be a sequence": graph(integer("i", 0) + "y = SequenceAt (x, i)"),
    "output 'y' is a sequence": graph("y = SplitToSequence (x)"),
    "position 3 is out of range for 3": graph(ROWS + integer("i", 3) + "y = SequenceAt (rows, i)"),
    "a sequence in place of a tensor": graph(
        ROWS + integer("n", 2) + 'y = Loop (n, "") <body = b (int64 i, bool on) => (bool still, '
        "float each) { still = Identity (on) each = Identity (rows) }>"
    ),
    "opset 10 is not supported": node("Relu", [X], opset=10),
    "opset 6 is not supported": node("And", [X > 1, X > 2], opset=6),
    "unsupported attributes: 'Relu.alpha'": node("Relu", [X], alpha=0.5),
    'mode "area" is not supported': node("Resize", [X, None, F([1, 2])], mode="area"),
    "a table of more than": node("Resize", [X, None, F([1, 1e7])]),
    "more than 4096 steps": node("RNN", [np.zeros([4097, 1, 1], F), F([[[1]]]), F([[[1]]])]),
    "over the limit of 2048": node("DFT", [np.zeros([1, 2049, 1], F)]),
    "too large to read": node("NonZero", [np.ones(65537, np.int64)]),
    "outside": node("GatherND", [X, np.int64([[0, 2]])]),
    "stray character at offset 2": node("Einsum", [X], equation="ij%"),
    "sampling_ratio of 0": node("RoiAlign", [X[None, None], F([[0, 0, 1, 1]]), np.int64([0])]),
}


@pytest.fixture(scope="module")
def verdicts():
    cases = RESULTS | REFUSALS
    return dict(zip(cases, judge(list(cases.values())), strict=True))


@pytest.mark.parametrize("name", RESULTS)
def test_result(verdicts, name):
    assert verdicts[name].kind == "passed", verdicts[name].detail


@pytest.mark.parametrize("message", REFUSALS)
def test_refusal(verdicts, message):
    assert verdicts[message].kind == "refused"
    assert message in verdicts[message].detail


def listed_under(heading):
    text = (ROOT / "docs/onnx.md").read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    rows = "".join(line for line in text.splitlines() if line.startswith("|"))
    return set(re.findall(r"`([A-Z]\w+)`", rows))


def test_the_manual_lists_just_the_ops_that_load():
    supported, missing = listed_under("Supported ops"), listed_under("Missing ops")
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if not schema.domain}
    names = sorted(standard | supported | missing)
    verdicts = judge([node(op, [X]) for op in names])
    loaded = {
        op for op, v in zip(names, verdicts, strict=True) if "unsupported ops" not in v.detail
    }
    assert loaded == supported
    assert not loaded & missing
