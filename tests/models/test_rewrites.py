"""Each rewrite fires on its pattern and not on a near miss, and neither changes the result."""

from collections import Counter

import numpy as np
import onnxruntime
import pytest
from harness.lowering import lower_text

RANDOM = np.random.default_rng(1)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


INPUTS = {
    "x": floats(2, 5, 8),
    "r": floats(2, 5, 8),
    "q": floats(2, 3, 5, 4),
    "k": floats(2, 3, 6, 4),
    "v": floats(2, 3, 6, 7),
    "extra": floats(1, 3, 5, 6),
    "whole_mask": floats(2, 3, 5, 6),
    # The second of the batch sees no key at all.
    "keep": np.array([[1, 1, 0, 1, 0, 0], [0] * 6], bool).reshape(2, 1, 1, 6),
    "image": floats(2, 4, 6, 6),
}
NUMBERS = {
    **{"zero": 0, "half": 0.5, "one": 1, "two": 2, "three": 3, "minus_half": -0.5, "eps": 0.01},
    **{"root2": 2**0.5, "inverse_root2": 0.5**0.5, "cubic": 0.044715, "outer": 0.7978845608},
    **{"nearly_root2": 1.41, "lowest": -3.4028234e38, "minus_inf": -np.inf, "minus_four": -4},
}
WEIGHTS = {
    **{name: np.float32(number) for name, number in NUMBERS.items()},
    "last": np.array([-1]),
    "middle": np.array([1]),
    "inner": np.array([1, 2]),
    "w": floats(8, 8),
    "relative": floats(4, 6),
    "positions": floats(2, 5, 8),
    "gamma": floats(8),
    "beta": floats(8),
    "column": floats(5, 1),
    "causal": np.tril(np.ones((5, 6), bool)),
    "filters": floats(4, 4, 3, 3),
    "depthwise": floats(4, 1, 3, 3),
    "c": floats(4),
    "spread": floats(4) ** 2 + 1,
    "per_channel": floats(4, 1, 1),
    "per_column": floats(6),
    "rows": np.array([10, 8]),
    "whole": np.array([2, 5, 8]),
    "merged": np.array([6, 6, 4]),
    "merged_q": np.array([6, 5, -1]),
    "merged_v": np.array([6, 6, 7]),
    "parted_scores": np.array([2, 3, 5, 6]),
    "turned_scores": np.array([2, 3, 6, 5]),
    "parted": np.array([2, 3, 4, 6]),
}

ERF = "u = Div(x, root2); e = Erf(u); g = Add(e, one);"
TANH = "t = Tanh(u); g = Add(one, t); h = Mul(half, x); y = Mul(h, g)"
CENTRE = "m = ReduceMean(x, last); d = Sub(x, m);"
SPREAD = "a = ReduceMean(p, last); e = Add(a, eps); s = Sqrt(e);"
NORM = f"{CENTRE} p = Pow(d, two); {SPREAD} n = Div(d, s);"
SCORES = "kt = Transpose<perm=[0,1,3,2]>(k); s = MatMul(q, kt);"
ATTEND = "p = Softmax(t); y = MatMul(p, v)"
GUARD = "p = Softmax(t); n = IsNaN(p); g = Where(n, zero, p); y = MatMul(g, v)"
KERAS = (
    f"{CENTRE} p = Mul(d, d); {SPREAD} i = Reciprocal(s); f = Mul(i, gamma); g = Mul(x, f);"
    "h = Mul(m, f); o = Sub(beta, h); y = Add(g, o)"
)
LOG_SOFTMAX = (
    "m = ReduceMax(x, middle); d = Sub(x, m); e = Exp(d); s = ReduceSum(e, middle); l = Log(s);"
    "y = Sub(d, l)"
)
CONV = "p = Conv<pads=[1,1,1,1]>(image, filters);"
BATCH_NORM = "n = BatchNormalization(p, c, c, c, spread);"

# The graph, and all the ops but views that it must become. y, and z if it is there, are outputs.
FUSED = {
    "gelu, half last": (f"{ERF} p = Mul(x, g); y = Mul(p, half)", "gelu_erf"),
    "gelu, half first": (f"{ERF} p = Mul(x, half); y = Mul(g, p)", "gelu_erf"),
    "gelu, half on the gate": (f"{ERF} p = Div(g, two); y = Mul(x, p)", "gelu_erf"),
    "gelu of a product": (
        "a = Mul(x, three); u = Mul(a, inverse_root2); e = Erf(u); g = Add(one, e);"
        "p = Mul(a, g); y = Mul(p, half)",
        "mul gelu_erf",
    ),
    "tanh gelu by a power": (
        f"p = Pow(x, three); m = Mul(p, cubic); a = Add(x, m); u = Mul(a, outer); {TANH}",
        "gelu",
    ),
    "tanh gelu, factored": (
        "m = Mul(x, cubic); n = Mul(m, x); a = Add(n, one); o = Mul(x, outer); u = Mul(o, a);"
        + TANH,
        "gelu",
    ),
    "silu": ("s = Sigmoid(x); y = Mul(s, x)", "silu"),
    "log softmax": (LOG_SOFTMAX, "log_softmax"),
    "layer norm": (f"{NORM} g = Mul(n, gamma); y = Add(g, beta)", "layer_norm"),
    "layer norm, centred twice": (
        f"{CENTRE} m2 = ReduceMean(x, last); d2 = Sub(x, m2); p = Mul(d2, d2); {SPREAD}"
        "i = Reciprocal(s); y = Mul(i, d)",
        "layer_norm",
    ),
    "layer norm as in Keras": (KERAS, "layer_norm"),
    "layer norm as in Keras, turned about": (
        KERAS.replace("i, gamma", "gamma, i").replace("x, f", "f, x").replace("g, o", "o, g"),
        "layer_norm",
    ),
    "layer norm of a sum": ("a = Add(x, r); y = LayerNormalization(a, gamma, beta)", "layer_norm"),
    "layer norm of a constant and an input": (
        "a = Add(positions, x); y = LayerNormalization(a, gamma, beta)",
        "layer_norm",
    ),
    "rms norm of a constant and an input": (
        "a = Add(positions, x); y = RMSNormalization(a, gamma)",
        "rms_norm",
    ),
    "rms norm": (
        f"p = Pow(x, two); {SPREAD} i = Div(one, s); n = Mul(x, i); y = Mul(gamma, n)",
        "rms_norm",
    ),
    "rms norm by a power": (
        "p = Mul(x, x); a = ReduceMean(p, last); e = Add(eps, a); i = Pow(e, minus_half);"
        "y = Mul(x, i)",
        "rms_norm",
    ),
    "rms norm keeps its bias apart": (
        "n = RMSNormalization(x, gamma); y = Add(n, beta)",
        "rms_norm add",
    ),
    "a norm's weight after its bias": (
        f"{NORM} g = Add(n, beta); y = Mul(g, gamma)",
        "layer_norm mul",
    ),
    "a norm's weight on another axis": (f"{NORM} y = Mul(n, column)", "layer_norm mul"),
    "attention, scores scaled": (f"{SCORES} t = Div(s, three); {ATTEND}", "attention"),
    "attention, both scaled": (
        "a = Mul(q, half); kt = Transpose<perm=[0,1,3,2]>(k); b = Mul(kt, three);"
        f"t = MatMul(a, b); {ATTEND}",
        "attention",
    ),
    "attention, keys scaled first": (
        f"b = Div(k, two); kt = Transpose<perm=[0,1,3,2]>(b); t = MatMul(q, kt); {ATTEND}",
        "attention",
    ),
    "attention, keys merged": (
        "a = Reshape(k, merged); b = Transpose<perm=[0,2,1]>(a); kt = Reshape(b, parted);"
        f"t = MatMul(q, kt); {ATTEND}",
        "attention",
    ),
    "attention, scaled after its mask": (
        f"{SCORES} a = Add(extra, s); t = Mul(a, half); {ATTEND}",
        "mul attention",
    ),
    "attention, two masks": (
        f"{SCORES} a = Add(s, extra); m = Where(keep, zero, lowest); t = Add(a, m); {ATTEND}",
        "where add attention",
    ),
    "attention, a mask that is a product": (
        f"{SCORES} b = MatMul(q, relative); a = Add(s, b); t = Add(a, whole_mask); {ATTEND}",
        "matmul attention",
    ),
    "attention, heads merged but for the mask": (
        "a = Reshape(q, merged_q); b = Reshape(k, merged); c2 = Reshape(v, merged_v);"
        "kt = Transpose<perm=[0,2,1]>(b); s = MatMul(a, kt); r2 = Reshape(s, parted_scores);"
        "m = Where(keep, r2, lowest); t = Reshape(m, merged_q); p = Softmax(t); y = MatMul(p, c2)",
        "where attention",
    ),
    "attention, causal": (f"{SCORES} t = Where(causal, s, lowest); {ATTEND}", "attention"),
    "attention, masked fill": (
        f"{SCORES} a = Add(s, extra); t = Where(keep, lowest, a); {ATTEND}",
        "where attention",
    ),
    "attention, hidden rows are NaN": (
        f"{SCORES} t = Where(keep, s, minus_inf); {ATTEND}",
        "attention",
    ),
    "attention, hidden rows are zeros": (
        f"{SCORES} m = Where(keep, zero, minus_inf); t = Add(s, m); {GUARD}",
        "where attention mul sum isnan where",
    ),
    "matmul": ("p = MatMul(x, w); b = Add(beta, p); a = Add(b, r); y = Relu(a)", "matmul"),
    "gemm between reshapes": (
        "f = Reshape(x, rows); g = Gemm<transB=1>(f, w, beta); s = Reshape(g, whole);"
        "a = Add(r, s); y = Gelu(a)",
        "matmul",
    ),
    "a sum after an activation": ("p = MatMul(x, w); a = Relu(p); y = Add(a, r)", "matmul add"),
    "two activations": ("p = MatMul(x, w); a = Gelu(p); y = Relu(a)", "matmul relu"),
    "a bias on the rows": ("p = MatMul(x, w); y = Add(p, column)", "matmul add"),
    "a product that is needed itself": ("z = MatMul(x, w); y = Relu(z)", "matmul relu"),
    "a product added to itself": ("p = MatMul(x, w); y = Add(p, p)", "matmul add"),
    "conv": (f"{CONV} {BATCH_NORM} a = Add(n, image); y = Relu(a)", "conv"),
    "depthwise conv": (
        f"p = Conv<group=4>(image, depthwise, c); {BATCH_NORM} s = Sigmoid(n); y = Mul(n, s)",
        "conv",
    ),
    "conv with a bias apart": (f"{CONV} y = Add(p, per_channel)", "conv"),
    "conv with a sum along its columns": (f"{CONV} y = Add(p, per_column)", "conv add"),
    "conv that is needed itself": (
        f"{CONV} {BATCH_NORM} y = Relu(n); z = Identity(p)",
        "conv mul add relu",
    ),
    "conv whose weights are shared": (
        f"{CONV} {BATCH_NORM} y = Conv(n, filters)",
        "conv mul add conv",
    ),
}

# The graph, and the op that it must not become.
MISSES = {
    "gelu with another constant": (
        "u = Div(x, nearly_root2); e = Erf(u); g = Add(e, one); p = Mul(x, g); y = Mul(p, half)",
        "gelu_erf",
    ),
    "gelu without its half": (f"{ERF} y = Mul(x, g)", "gelu_erf"),
    "gelu's gate on another": (f"{ERF} p = Mul(r, g); y = Mul(p, half)", "gelu_erf"),
    "tanh gelu with a square": (
        f"p = Pow(x, two); m = Mul(p, cubic); a = Add(x, m); u = Mul(a, outer); {TANH}",
        "gelu",
    ),
    "quick gelu": ("u = Mul(x, two); s = Sigmoid(u); y = Mul(x, s)", "silu"),
    "log softmax over two axes": (LOG_SOFTMAX.replace("middle", "inner"), "log_softmax"),
    "a sum along another axis": (LOG_SOFTMAX.replace("e, middle", "e, last"), "log_softmax"),
    "a gated unit": ("s = Sigmoid(r); y = Mul(x, s)", "silu"),
    "a norm over another axis": (f"{NORM} y = Neg(n)".replace("last", "middle"), "layer_norm"),
    "a norm with eps outside": (
        f"{CENTRE} p = Pow(d, two); a = ReduceMean(p, last); s = Sqrt(a); e = Add(s, eps);"
        "y = Div(d, e)",
        "layer_norm",
    ),
    "a norm by another's mean": (
        f"m = ReduceMean(r, last); d = Sub(x, m); p = Pow(d, two); {SPREAD} y = Div(d, s)",
        "layer_norm",
    ),
    "Keras's norm of another": (KERAS.replace("Mul(x, f)", "Mul(r, f)"), "layer_norm"),
    "Keras's norm with an unweighted mean": (KERAS.replace("Mul(m, f)", "Mul(m, i)"), "layer_norm"),
    "Keras's norm with no variance": (KERAS.replace("Mul(d, d)", "Mul(x, x)"), "layer_norm"),
    "a norm by another's spread": (f"p = Pow(r, two); {SPREAD} y = Div(x, s)", "rms_norm"),
    "a norm that does not centre": (
        f"{CENTRE} p = Pow(d, two); {SPREAD} y = Div(x, s)",
        "rms_norm",
    ),
    "softmax over the queries": (f"{SCORES} p = Softmax<axis=2>(s); y = MatMul(p, v)", "attention"),
    "a mask that lets keys through": (
        f"{SCORES} t = Where(causal, s, minus_four); {ATTEND}",
        "attention",
    ),
    "softmax over regrouped rows": (
        f"{SCORES} t = Reshape(s, turned_scores); p = Softmax(t); u = Reshape(p, parted_scores);"
        "y = MatMul(u, v)",
        "attention",
    ),
    "capped scores": (f"{SCORES} t = Tanh(s); {ATTEND}", "attention"),
    "scores times a tensor": (f"{SCORES} t = Mul(s, extra); {ATTEND}", "attention"),
    "a number over the scores": (f"{SCORES} t = Div(two, s); {ATTEND}", "attention"),
    "probabilities that are wanted": (f"{SCORES} z = Softmax(s); y = MatMul(z, v)", "attention"),
}


def check(folder, text, precision="f32", tolerance=1e-4, inputs=INPUTS, weights=WEIGHTS):
    result, inputs = lower_text(folder, text, inputs, weights, precision)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    wanted = onnxruntime.InferenceSession(folder / "model.onnx", options).run(None, inputs)
    for got, want in zip(result.outputs, wanted, strict=True):
        np.testing.assert_allclose(got, want, rtol=tolerance, atol=tolerance, strict=True)
    return result


@pytest.mark.parametrize("name", FUSED)
def test_a_pattern_becomes_the_larger_op(tmp_path, name):
    text, ops = FUSED[name]
    assert check(tmp_path, text).ops == Counter(ops.split())


@pytest.mark.parametrize("name", MISSES)
def test_a_near_miss_is_left_alone(tmp_path, name):
    text, op = MISSES[name]
    assert op not in check(tmp_path, text).ops


@pytest.mark.parametrize(("precision", "tolerance"), [("f16", 0.02), ("bf16", 0.15)])
@pytest.mark.parametrize(
    "name", ["gemm between reshapes", "conv", "layer norm", "attention, causal"]
)
def test_network_ops_run_in_the_precision(tmp_path, name, precision, tolerance):
    text, op = FUSED[name]
    assert [op, precision] in check(tmp_path, text, precision, tolerance).nodes


@pytest.mark.parametrize("precision", ["f16", "bf16"])
def test_the_lowest_float_in_a_mask_gives_no_nan(tmp_path, precision):
    text = (
        f"{SCORES} f = Cast<to=1>(keep); h = Sub(one, f); m = Mul(h, lowest); t = Add(s, m);"
        + ATTEND
    )
    exact, narrow = (
        lower_text(tmp_path, text, INPUTS, WEIGHTS, each)[0].outputs[0]
        for each in ("f32", precision)
    )
    assert np.isfinite(narrow).all()
    np.testing.assert_allclose(narrow[0], exact[0], atol=0.05)


def test_a_mask_that_became_a_bias_gives_no_nan(tmp_path):
    text = f"{SCORES} t = Add(s, mask); z = Softmax(t); y = MatMul(z, v)"
    inputs = {**INPUTS, "mask": np.full(6, NUMBERS["lowest"], np.float32)}
    result, _ = lower_text(tmp_path, text, inputs, {}, "f16")
    assert "add" not in result.ops
    np.testing.assert_allclose(result.outputs[1], 1 / 6, atol=1e-3)


def test_positions_are_not_rounded_to_the_precision(tmp_path):
    text = "n = Size(x); f = Cast<to=1>(n); p = Range(zero, f, one); y = Add(x, p)"
    result, _ = lower_text(tmp_path, text, {"x": np.zeros(4999, np.float32)}, WEIGHTS, "bf16")
    np.testing.assert_array_equal(result.outputs[0], np.arange(4999))


@pytest.mark.parametrize(
    "text",
    [
        "a = MatMul(row, steps); y = Cos(a)",
        "c = Transpose(steps); r2 = Transpose(row); a = MatMul(c, r2); y = Sin(a)",
        "a = Gather(angles, places); h = Mul(a, half); y = Cos(h)",
    ],
)
def test_angles_are_not_rounded_to_the_precision(tmp_path, text):
    steps, row = np.arange(3000, dtype=np.float32)[None], np.array([[1], [0.3]], np.float32)
    inputs = {"steps": steps, "places": np.array([2999, 1001])}
    weights = {**WEIGHTS, "row": row, "angles": (row @ steps).T}
    check(tmp_path, text, "bf16", 1e-3, inputs, weights)


@pytest.mark.parametrize("number", [np.nan, np.inf])
@pytest.mark.parametrize("spoiled", "qkv")
@pytest.mark.parametrize(
    "text",
    [
        f"m = Where(keep, zero, minus_inf); t = Add(s, m); {GUARD}",
        f"t = Where(keep, s, minus_inf); {GUARD}",
        f"hidden = Not(keep); t = Where(hidden, minus_inf, s); {ATTEND}",
    ],
)
def test_attention_gives_nan_only_where_the_graph_does(tmp_path, text, spoiled, number):
    x = INPUTS[spoiled].copy()
    x[0, 0, 2, 1] = number  # That key is hidden.
    assert check(tmp_path, SCORES + text, inputs={**INPUTS, spoiled: x}).ops["attention"] == 1
