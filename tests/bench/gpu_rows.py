"""The rows of the GPU benchmark: the same work for tensord and PyTorch."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch.nn import functional

DTYPES = {
    "u8": torch.uint8,
    "i32": torch.int32,
    "i64": torch.int64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
}
EPS = 1e-5  # The default of tensord's norms.


@dataclass(frozen=True)
class Input:
    dtype: str
    shape: tuple[int, ...]
    transposed: bool = False


@dataclass
class Row:
    """peer takes the inputs and returns the result, for which PyTorch reuses memory."""

    label: str
    op: str
    inputs: list[Input]
    peer: Callable[..., torch.Tensor]
    attribute: tuple[str, int | str] | None = None


def elementwise_rows(side: int) -> Iterator[Row]:
    flat, square = (side * side,), (side, side)
    for dtype in ("f32", "f64", "f16", "bf16", "i32", "u8"):
        yield Row(f"add {dtype}", "add", [Input(dtype, flat)] * 2, torch.add)
    for op, dtype, peer in (
        ("mul", "f32", torch.mul),
        ("div", "f32", torch.div),
        ("maximum", "f32", torch.maximum),
        ("floor_div", "i32", torch.floor_divide),
        ("fused_add_relu", "f32", lambda a, b: (a + b).relu_()),
    ):
        yield Row(f"{op} {dtype}", op, [Input(dtype, flat)] * 2, peer)
    for label, other in {
        "a row": Input("f32", (side,)),
        "a column": Input("f32", (side, 1)),
        "a transposed matrix": Input("f32", square, transposed=True),
    }.items():
        yield Row(f"add f32, {label}", "add", [Input("f32", square), other], torch.add)
    for dtype, extent in (("bf16", side), ("f32", side - 1)):
        inputs = [Input(dtype, (extent, extent), transposed) for transposed in (False, True)]
        yield Row(f"add {dtype}, a transposed matrix of side {extent}", "add", inputs, torch.add)

    activations = {
        "relu": torch.relu,
        "gelu": functools.partial(functional.gelu, approximate="tanh"),
        "gelu_erf": functional.gelu,
        "sigmoid": torch.sigmoid,
        "silu": functional.silu,
        "tanh": torch.tanh,
        "exp": torch.exp,
    }
    for dtype in ("f32", "bf16"):
        for op, peer in activations.items():
            yield Row(f"{op} {dtype}", op, [Input(dtype, flat)], peer)
    yield from (cast(flat, *pair) for pair in (("f32", "f16"), ("f32", "bf16"), ("u8", "f32")))


def cast(shape: tuple[int, ...], source: str, target: str) -> Row:
    label, inputs = f"cast {source} to {target}", [Input(source, shape)]
    return Row(label, "cast", inputs, lambda x: x.to(DTYPES[target]), ("dtype", target))


def reduction(op: str, dtype: str, shape: tuple[int, ...], axis: int | None = None) -> Row:
    function = getattr(torch, "amax" if op == "max" else op)
    label = f"{op} {dtype}" + ("" if axis is None else f" {list(shape)}, axis {axis}")
    attribute = None if axis is None else ("axis", axis)
    return Row(label, op, [Input(dtype, shape)], lambda x: function(x, dim=axis or 0), attribute)


def reduction_rows(side: int) -> Iterator[Row]:
    count = side * side
    for op in ("sum", "mean", "max", "argmax"):
        yield reduction(op, "f32", (count,))
    for dtype in ("f64", "bf16", "i32"):
        yield reduction("sum", dtype, (count,))
    for axis in (0, 1):
        for op in ("sum", "max", "argmax"):
            yield reduction(op, "f32", (side, side), axis)
        yield reduction("sum", "f32", (count // 4, 4), axis)
    yield reduction("sum", "f32", (count // 128, 128), 1)


def normalizing_rows(side: int) -> Iterator[Row]:
    """The widths are those of attention's scores, of hidden states and of a vocabulary."""
    for op, widths, vectors, peer in (
        ("softmax", (128, 4096, 32768), 0, lambda x: x.softmax(-1)),
        ("log_softmax", (32768,), 0, lambda x: x.log_softmax(-1)),
        ("layer_norm", (384, 4096), 2, lambda x, w, b: functional.layer_norm(x, w.shape, w, b)),
        ("rms_norm", (1024, 8192), 1, lambda x, w: functional.rms_norm(x, w.shape, w, EPS)),
    ):
        for dtype in ("f32", "bf16"):
            for width in widths:
                x = Input(dtype, (max(side * side // width, 2), width))
                inputs = [x, *[Input(dtype, (width,))] * vectors]
                yield Row(f"{op} {dtype} {list(x.shape)}", op, inputs, peer)


def rows(side: int) -> list[Row]:
    """Each works on about side * side elements. side is a multiple of 16."""
    return [*elementwise_rows(side), *reduction_rows(side), *normalizing_rows(side)]
