"""The rows of the GPU benchmark: the same work for tensord and PyTorch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch

aten = torch.ops.aten


@dataclass(frozen=True)
class Input:
    dtype: str
    shape: tuple[int, ...]
    transposed: bool = False


@dataclass
class Row:
    """peer takes the inputs and, as out, a kept result."""

    label: str
    op: str
    inputs: list[Input]
    peer: Callable[..., torch.Tensor]
    result_dtype: str = ""  # That of the first input, unless given.
    axis: int | None = None
    reduces: bool = False


def elementwise_rows(side: int) -> Iterator[Row]:
    flat, square = (side * side,), (side, side)
    for dtype in ("f32", "f64", "f16", "bf16", "i32", "u8"):
        yield Row(f"add {dtype}", "add", [Input(dtype, flat)] * 2, torch.add)
    for op, dtype, peer in (
        ("mul", "f32", torch.mul),
        ("div", "f32", torch.div),
        ("maximum", "f32", torch.maximum),
        ("floor_div", "i32", torch.floor_divide),
        ("fused_add_relu", "f32", lambda a, b, out: torch.add(a, b, out=out).relu_()),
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
        "relu": lambda x, out: torch.clamp_min(x, 0, out=out),
        "gelu": lambda x, out: aten.gelu.out(x, approximate="tanh", out=out),
        "gelu_erf": aten.gelu.out,
        "sigmoid": torch.sigmoid,
        "silu": aten.silu.out,
        "tanh": torch.tanh,
        "exp": torch.exp,
    }
    for dtype in ("f32", "bf16"):
        for op, peer in activations.items():
            yield Row(f"{op} {dtype}", op, [Input(dtype, flat)], peer)
    for source, target in (("f32", "f16"), ("f32", "bf16"), ("u8", "f32")):
        inputs = [Input(source, flat)]
        yield Row(f"cast {source} to {target}", "cast", inputs, lambda x, out: out.copy_(x), target)


def reduction(op: str, dtype: str, shape: tuple[int, ...], axis: int | None = None) -> Row:
    function = getattr(torch, "amax" if op == "max" else op)
    label = f"{op} {dtype}" + ("" if axis is None else f" {list(shape)}, axis {axis}")
    return Row(
        label,
        op,
        [Input(dtype, shape)],
        lambda x, out: function(x, dim=axis or 0, out=out),
        "i64" if op == "argmax" or dtype == "i32" else dtype,
        axis,
        reduces=True,
    )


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


def rows(side: int) -> list[Row]:
    """Each works on side * side elements. side is a multiple of 16."""
    return [*elementwise_rows(side), *reduction_rows(side)]
