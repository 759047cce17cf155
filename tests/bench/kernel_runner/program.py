"""Builds a program in runner.c from text such as "sum(mul(a, 1.5), axis=0)"."""

import ast
import ctypes
import itertools
import math
from collections.abc import Sequence
from ctypes import c_char_p, c_double, c_int64, c_size_t, c_uint32, c_void_p
from typing import Any

import ml_dtypes
import numpy as np
from harness.daemon import BUILD

DTYPES = {"bool": np.dtype(bool), "bf16": np.dtype(ml_dtypes.bfloat16)} | {
    f"{kind}{8 * size}": np.dtype(f"{kind}{size}")
    for kind, sizes in {"i": (1, 2, 4, 8), "u": (1, 8), "f": (2, 4, 8), "c": (8, 16)}.items()
    for size in sizes
}
MAX_RANK = 16


def aligned(shape: Sequence[int], dtype: np.dtype, room: int = 0) -> np.ndarray:
    """An array that begins on a cache line, as the daemon's buffers and PyTorch's own do."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.zeros(max(size, room) + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


class Runner:
    """Holds one program at a time. run() gives 0, or leaves the reason in error()."""

    def __init__(self, threads: int, never_hop: bool) -> None:
        self._library = ctypes.PyDLL(str(BUILD / "lib" / "libkernel_runner.so"))
        self._library.bench_open.restype = self._library.bench_error.restype = c_char_p
        self._lent: list[object] = []
        self.run = self._library.bench_run
        description = self._library.bench_open(threads, never_hop)
        if not description:
            raise RuntimeError(self.error())
        self.description: str = description.decode()

    def error(self) -> str:
        return self._library.bench_error().decode()

    def build(self, text: str, arrays: dict[str, np.ndarray], sizes: dict[str, int]) -> np.ndarray:
        """Gives the array that each run fills. A result of unknown extent has its bound."""
        self._call("begin")
        self._lent.clear()
        root = ast.parse(text, mode="eval").body
        calls = [node for node in ast.walk(root) if isinstance(node, ast.Call)]
        leaves = [leaf for call in calls for leaf in call.args if not isinstance(leaf, ast.Call)]
        ids: dict[str, int] = {}
        for source in dict.fromkeys(map(ast.unparse, leaves)):
            ids[source] = len(ids)
            self._add_input(eval(source, arrays | sizes))
        for call in reversed(calls):
            for keyword in call.keywords:
                self._add_attr(keyword.arg, eval(ast.unparse(keyword.value), dict(sizes)))
            inputs = (c_uint32 * len(call.args))(*(ids[ast.unparse(each)] for each in call.args))
            self._call("node", call.func.id.encode(), inputs, c_size_t(len(inputs)))
            ids[ast.unparse(call)] = len(ids)

        dtype, extents, room = c_char_p(), (c_int64 * (MAX_RANK + 1))(), c_size_t()
        self._call("plan", ctypes.byref(dtype), extents, ctypes.byref(room))
        shape = list(itertools.takewhile(lambda extent: extent >= 0, extents))
        out = aligned(shape, DTYPES[dtype.value.decode()], room.value)
        self._call("output", c_void_p(out.ctypes.data))
        self._call("run")
        return out

    def _call(self, name: str, *arguments: object) -> None:
        self._lent.append(arguments)
        if getattr(self._library, f"bench_{name}")(*arguments):
            raise RuntimeError(self.error())

    def _add_input(self, x: np.ndarray | float) -> None:
        if not isinstance(x, np.ndarray):
            self._call("input", None, c_double(x), None, c_size_t(0), None, None)
            return
        axes = c_int64 * x.ndim
        strides = None if x.flags.c_contiguous else axes(*(s // x.itemsize for s in x.strides))
        layout = c_size_t(x.ndim), axes(*x.shape), strides
        self._call("input", x.dtype.name.encode(), c_double(0), c_void_p(x.ctypes.data), *layout)

    def _add_attr(self, name: str, value: Any) -> None:
        text = value.encode() if isinstance(value, str) else None
        items = (c_int64 * len(value))(*value) if isinstance(value, list) else None
        number = 0 if text or items else value
        self._call("attr", name.encode(), text, c_double(number), items, c_size_t(len(items or ())))
