"""The rows of the CPU kernel benchmark: the same work for tensord, NumPy and PyTorch.

A peer is a function of the inputs and a kept output, in the fastest form that the library has.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
import torch

N = 1 << 24
SQUARE = (4096, 4096)
aten = torch.ops.aten


@dataclass
class Row:
    family: str
    label: str
    op: str
    inputs: list  # Each is a number or (dtype, shape), then "T" if transposed or "+" if positive.
    numpy: Callable | None
    torch: Callable
    attrs: dict = field(default_factory=dict)


def into(function, **keywords):
    return lambda *args: function(*args[:-1], out=args[-1], **keywords)


def numpy_sigmoid(x, out):
    np.exp(np.negative(x, out=out), out=out)
    return np.reciprocal(np.add(out, 1, out=out), out=out)


def numpy_gelu(x, out):
    np.multiply(x, x, out=out)
    out *= 0.035677408
    out += 0.79788456
    out *= x
    np.tanh(out, out=out)
    out += 1
    out *= x
    return np.multiply(out, 0.5, out=out)


def binary_rows():
    for dtype in ("f32", "f64", "f16", "bf16", "i32", "u8"):
        pair = [(dtype, (N,))] * 2
        peer = None if dtype == "bf16" else into(np.add)
        yield Row("binary", f"add {dtype}", "add", pair, peer, into(torch.add))
    pair = [("f32", (N,))] * 2
    yield Row("binary", "div f32", "div", pair, into(np.divide), into(torch.div))
    yield Row("binary", "maximum f32", "maximum", pair, into(np.maximum), into(torch.maximum))
    for label, inputs in {
        "[4096,4096] + [4096]": [("f32", SQUARE), ("f32", (4096,))],
        "[4096,4096] + [4096,1]": [("f32", SQUARE), ("f32", (4096, 1))],
        "[4 Mi,4] + [4]": [("f32", (N // 4, 4)), ("f32", (4,))],
        "plus transposed": [("f32", SQUARE), ("f32", SQUARE, "T")],
        "+ u8": [("f32", (N,)), ("u8", (N,))],
    }.items():
        yield Row("binary", f"add f32 {label}", "add", inputs, into(np.add), into(torch.add))


def division_rows():
    pair = [("i32", (N,))] * 2
    yield Row("divisions", "true_div i32", "true_div", pair, into(np.divide), into(torch.div))
    for dtype in ("f32", "i32", "i64"):
        pair = [(dtype, (N,))] * 2
        for op, name in (("floor_div", "floor_divide"), ("remainder", "remainder")):
            peers = into(getattr(np, name)), into(getattr(torch, name))
            yield Row("divisions", f"{op} {dtype}", op, pair, *peers)


def scalar_rows():
    x = ("f32", (N,))
    yield Row("scalar", "add_scalar f32", "add_scalar", [x, 1.5], into(np.add), into(torch.add))
    yield Row("scalar", "scale bf16", "scale", [("bf16", (N,)), 1.5], None, into(torch.mul))
    yield Row("scalar", "div_scalar f32", "div_scalar", [x, 1.5], into(np.divide), into(torch.div))


def math_rows():
    for dtype, op in itertools.product(("f32", "f64"), ("exp", "log", "sqrt")):
        peers = into(getattr(np, op)), into(getattr(torch, op))
        yield Row("math", f"{op} {dtype}", op, [(dtype, (N,), "+")], *peers)
    peers = into(np.power), into(torch.pow)
    for dtype in ("f32", "f64"):
        yield Row("math", f"pow {dtype}", "pow", [(dtype, (N,), "+"), (dtype, (N,))], *peers)
    for dtype, exponent in (("f32", 2), ("f32", 1.7), ("i32", 3)):
        inputs = [(dtype, (N,), "+"), exponent]
        yield Row("math", f"pow {dtype} to the {exponent}", "pow", inputs, *peers)


def comparison_rows():
    peers = into(np.less), into(torch.lt)
    for dtype in ("f32", "i64", "u8"):
        x = (dtype, (N,))
        yield Row("comparisons", f"less {dtype}", "less", [x, x], *peers)
        yield Row("comparisons", f"less {dtype} than 100", "less", [x, 100], *peers)
    for dtype in ("f32", "bf16", "u8"):
        yield Row(
            "comparisons",
            f"where {dtype}",
            "where",
            [("bool", (N,)), (dtype, (N,)), (dtype, (N,))],
            lambda condition, a, b, _out: np.where(condition, a, b),  # It takes no output.
            into(torch.where),
        )


def activation_rows():
    peers = {
        "relu": (
            lambda x, out: np.maximum(x, 0, out=out),
            lambda x, out: torch.clamp_min(x, 0, out=out),
        ),
        "gelu": (numpy_gelu, into(aten.gelu.out, approximate="tanh")),
        "gelu_erf": (None, into(aten.gelu.out)),
        "sigmoid": (numpy_sigmoid, into(torch.sigmoid)),
        "silu": (
            lambda x, out: np.multiply(numpy_sigmoid(x, out), x, out=out),
            into(aten.silu.out),
        ),
        "tanh": (into(np.tanh), into(torch.tanh)),
    }
    for op, (numpy, peer) in peers.items():
        yield Row("activations", f"{op} f32", op, [("f32", (N,))], numpy, peer)
    yield Row("activations", "gelu bf16", "gelu", [("bf16", (N,))], None, peers["gelu"][1])
    yield Row("activations", "sigmoid f64", "sigmoid", [("f64", (N,))], *peers["sigmoid"])


def fused_rows():
    pair = [("f32", (N,))] * 2
    yield Row(
        "fused",
        "fused_add_relu f32",
        "fused_add_relu",
        pair,
        lambda a, b, out: np.maximum(np.add(a, b, out=out), 0, out=out),
        lambda a, b, out: torch.add(a, b, out=out).relu_(),
    )
    yield Row(
        "fused",
        "fused_scale_add f32",
        "fused_scale_add",
        pair,
        lambda a, b, out: np.add(np.multiply(a, 1.5, out=out), b * 0.5, out=out),
        lambda a, b, out: torch.mul(a, 1.5, out=out).add_(b, alpha=0.5),
        {"alpha": 1.5, "beta": 0.5},
    )


def reduction_rows():
    def row(op, dtype, shape, axis=None):
        peer = getattr(torch, {"max": "amax", "min": "amin"}.get(op, op))
        sizes = ",".join(f"{n >> 20} Mi" if n >> 20 else str(n) for n in shape)
        return Row(
            "reductions",
            f"{op} {dtype}" + ("" if axis is None else f" [{sizes}] axis {axis}"),
            op,
            [(dtype, shape)],
            None if dtype == "bf16" else into(getattr(np, op), axis=axis),
            into(peer, dim=axis or 0),
            {} if axis is None else {"axis": axis},
        )

    for op in ("sum", "mean", "prod", "max", "argmax"):
        yield row(op, "f32", (N,))
    yield row("sum", "bf16", (N,))
    yield row("sum", "i32", (N,))
    yield row("any", "bool", (N,))
    for op in ("sum", "max", "argmax"):
        for axis in (0, 1):
            yield row(op, "f32", SQUARE, axis)
    for axis in (0, 1):
        yield row("sum", "f32", (N // 4, 4), axis)
    yield row("sum", "f32", (256, 256, 256), 1)


def cast_rows():
    for source, target in (("f32", "f16"), ("f32", "bf16"), ("u8", "f32"), ("f32", "i32")):
        yield Row(
            "cast",
            f"cast {source} to {target}",
            "cast",
            [(source, (N,))],
            lambda x, out: np.copyto(out, x, casting="unsafe"),
            lambda x, out: out.copy_(x),
            {"dtype": target},
        )


ROWS = [
    *binary_rows(),
    *division_rows(),
    *scalar_rows(),
    *math_rows(),
    *comparison_rows(),
    *activation_rows(),
    *fused_rows(),
    *reduction_rows(),
    *cast_rows(),
]
