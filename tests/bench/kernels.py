"""Times tensord's CPU kernels beside NumPy and PyTorch, in one process, and prints Markdown.

All three work on the same arrays, which NumPy puts on huge pages, and write to a kept output.
tensord's time includes validating and planning. Each of its results is checked against PyTorch's.
"""

import argparse
import ctypes
import os
import statistics
import sys
import time
from collections import defaultdict
from pathlib import Path

import ml_dtypes
import numpy as np
import torch
from kernel_rows import ROWS

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import BUILD

DTYPES = {
    "bool": np.bool_,
    "u8": np.uint8,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


class Tensor(ctypes.Structure):
    """bench_tensor in kernel_runner/runner.c."""

    _fields_ = (
        ("dtype", ctypes.c_char_p),
        ("number", ctypes.c_double),
        ("data", ctypes.c_void_p),
        ("rank", ctypes.c_int64),
        ("extents", ctypes.c_int64 * 16),
        ("strides", ctypes.c_int64 * 16),
    )


def to_c(values):
    def one(x):
        if isinstance(x, str):
            return Tensor(dtype=x.encode())
        if not isinstance(x, np.ndarray):
            return Tensor(number=x)
        strides = tuple(stride // x.itemsize for stride in x.strides)
        return Tensor(x.dtype.name.encode(), 0, x.ctypes.data, x.ndim, x.shape, strides)

    return (Tensor * len(values))(*map(one, values)), ctypes.c_size_t(len(values))


def to_torch(x):
    if not isinstance(x, np.ndarray):
        return x
    if x.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def aligned(shape, dtype):
    """An array that begins on a cache line, as the daemon's buffers and PyTorch's own do."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def make_input(spec, op, random):
    if not isinstance(spec, tuple):
        return spec
    x = aligned(spec[1], DTYPES[spec[0]])
    if x.dtype.kind in "iu":
        x[...] = random.integers(1, min(np.iinfo(x.dtype).max, 10**6), x.shape)
    elif x.dtype.kind == "b":
        # With a true element, any() could stop early.
        x[...] = op != "any" and random.integers(0, 2, x.shape, np.bool_)
    else:
        values = random.standard_normal(x.shape, np.float32)
        values = np.abs(values) if "+" in spec else values
        x[...] = np.copysign(1, values) if op == "prod" else values + 1e-9
    return x.T if "T" in spec else x


def result_like(row, inputs):
    if row.family == "cast":
        return aligned(inputs[0].shape, DTYPES[row.attrs["dtype"]])
    if row.family == "reductions":
        sample = np.asarray(getattr(np, row.op)(inputs[0], **row.attrs))
        return aligned(sample.shape, sample.dtype)
    dtype = inputs[1 if row.op == "where" else 0].dtype
    return aligned(inputs[0].shape, {"true_div": np.float64, "less": np.bool_}.get(row.op, dtype))


def time_ms(work, seconds):
    time.sleep(0.02)  # Lets the previous library's threads stop spinning.
    work()
    times, end = [], time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def measure(row, library, rounds, seconds):
    random = np.random.default_rng(1)
    inputs = [make_input(spec, row.op, random) for spec in row.inputs]
    out = result_like(row, inputs)
    names = (ctypes.c_char_p * len(row.attrs))(*(name.encode() for name in row.attrs))
    arguments = (row.op.encode(), *to_c(inputs), names, *to_c(list(row.attrs.values())))
    tensors = [to_torch(x) for x in (*inputs, out)]

    def ours():
        if library.bench_run(*arguments, ctypes.c_void_p(out.ctypes.data)):
            raise RuntimeError(library.bench_error().decode())

    works = {"tensord": ours, "torch": lambda: row.torch(*tensors)}
    if row.numpy:
        works["numpy"] = lambda: row.numpy(*inputs, out)

    ours()
    got = out.astype(np.float64)
    works["torch"]()
    loose = out.itemsize == 2 or row.family == "reductions"
    np.testing.assert_allclose(
        got, out.astype(np.float64), rtol=2e-2 if loose else 1e-5, atol=2e-2 if loose else 1e-5
    )

    times = defaultdict(list)
    for _ in range(rounds):
        for name, work in works.items():
            times[name].append(time_ms(work, seconds))
    return {name: statistics.median(values) for name, values in times.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="rows whose family or label contains this")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=0.1, help="for each library and round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    options = parser.parse_args()

    library = ctypes.CDLL(str(BUILD / "lib" / "libkernel_runner.so"))
    library.bench_open.restype = library.bench_error.restype = ctypes.c_char_p
    description = library.bench_open(options.threads)
    if not description:
        sys.exit(library.bench_error().decode())
    torch.set_num_threads(options.threads)
    print(
        f"tensord ({description.decode()}), NumPy {np.__version__}, PyTorch {torch.__version__}\n"
    )
    print("| Work, 16 Mi elements | tensord (ms) | NumPy | PyTorch | Against the faster |")
    print("|---|---:|---:|---:|---:|")
    ratios = defaultdict(list)
    for row in ROWS:
        if options.only not in f"{row.family} {row.label}":
            continue
        ms = measure(row, library, options.rounds, options.seconds)
        ratio = min(ms["torch"], ms.get("numpy", np.inf)) / ms["tensord"]
        ratios[row.family].append(ratio)
        cells = [f"{ms[name]:.2f}" if name in ms else "" for name in ("tensord", "numpy", "torch")]
        print(f"| {row.label} | {' | '.join(cells)} | {ratio:.2f}x |", flush=True)

    print("\n| Family | Rows | Geometric mean | Worst row |\n|---|---:|---:|---:|")
    for family, values in ratios.items():
        mean = statistics.geometric_mean(values)
        print(f"| {family} | {len(values)} | {mean:.2f}x | {min(values):.2f}x |")


if __name__ == "__main__":
    main()
