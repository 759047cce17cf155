"""Times tensord's CUDA kernels beside PyTorch, on tensors that stay on cuda:0, and prints Markdown.

A row's share is the bytes that it must read and write, per second, over those of PyTorch's copy
of one large tensor. Its speed is over the faster of eager PyTorch and torch.compile. All are timed
alike: by the host's clock, around a batch of launches and the wait for them. tensord spreads a
batch over its streams, so "Alone" also gives the time of one launch and its wait. Each of tensord's
results is checked against PyTorch's.
"""

import argparse
import ctypes
import functools
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch
from gpu_rows import DTYPES, Input, Row, rows
from measure import print_head, print_row

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import BUILD

TARGET_SHARE = 0.9
TARGET_SPEED = 0.95
EXIT_SKIPPED = 77


class Runner:
    """tests/gpu/bench_runner.c. Tensors pass through one kept buffer on the host."""

    def __init__(self, most_bytes: int, pinned: bool) -> None:
        # The module is looked for beside the program, which here is Python.
        os.environ.setdefault("TENSORD_CUDA_MODULE", str(BUILD / "lib/tensord/libtensord_cuda.so"))
        self.library = ctypes.CDLL(str(BUILD / "lib" / "libgpu_runner.so"))
        self.library.gpu_error.restype = self.library.gpu_description.restype = ctypes.c_char_p
        self.call("open")
        self.description = self.library.gpu_description().decode()
        self.host = torch.empty(most_bytes, dtype=torch.uint8, pin_memory=pinned)
        self.address = ctypes.c_void_p(self.host.data_ptr())

    def call(self, name: str, *arguments: object) -> None:
        if getattr(self.library, f"gpu_{name}")(*arguments):
            raise RuntimeError(self.library.gpu_error().decode())

    def on_host(self, like: torch.Tensor) -> torch.Tensor:
        return self.host[: like.nbytes].view(like.dtype).as_strided(like.shape, like.stride())

    def prepare(self, row: Row, inputs: list[torch.Tensor], out: torch.Tensor) -> None:
        self.library.gpu_clear()
        for spec, x in zip(row.inputs, inputs, strict=True):
            self.on_host(x).copy_(x)
            axes = ctypes.c_int64 * x.ndim
            layout = ctypes.c_size_t(x.ndim), axes(*x.shape), axes(*x.stride())
            self.call("add_input", spec.dtype.encode(), *layout, self.address)
        name, value = row.attribute or ("", 0)
        text, number = (value.encode(), 0) if isinstance(value, str) else (None, value)
        sizes = ctypes.c_int64(number), ctypes.c_size_t(out.nbytes)
        self.call("prepare", row.op.encode(), name.encode() or None, text, *sizes)

    def result(self, like: torch.Tensor) -> torch.Tensor:
        self.call("read_result", self.address)
        return self.on_host(like).to(like.device)


def make_input(spec: Input, device: str) -> torch.Tensor:
    dtype = DTYPES[spec.dtype]
    if dtype.is_floating_point:
        x = torch.randn(spec.shape, dtype=dtype, device=device)
    else:
        x = torch.randint(1, 120, spec.shape, dtype=dtype, device=device)
    return x.T if spec.transposed else x


def check(row: Row, got: torch.Tensor, wanted: torch.Tensor) -> None:
    """Finds a wrong kernel. The conformance suite judges the last bits."""
    rtol = atol = 0.0
    if wanted.is_floating_point():
        rtol = atol = max(1e-5, 2 * torch.finfo(wanted.dtype).eps)
        terms = torch.Size(row.inputs[0].shape).numel() // wanted.numel()
        if row.op == "sum":
            atol = 1e-4 * terms**0.5
        elif row.op == "mean":
            atol = 1e-4 / terms**0.5
        elif row.op == "softmax":
            atol /= wanted.shape[-1]
    torch.testing.assert_close(got, wanted, rtol=rtol, atol=atol, equal_nan=True)


def seconds_each(launch: Callable[[int], None], batch: int, rounds: int) -> float:
    times = []
    for _ in range(1 + rounds):
        start = time.perf_counter()
        launch(batch)
        times.append((time.perf_counter() - start) / batch)
    return statistics.median(times[1:])


def time_peer(work: Callable[[], object], options: argparse.Namespace) -> float:
    def launch(count: int) -> None:
        for _ in range(count):
            work()
        if not options.rehearse:
            torch.cuda.synchronize()

    return seconds_each(launch, options.batch, options.rounds)


def copy_bandwidth(options: argparse.Namespace) -> float:
    source = make_input(Input("f32", (options.side**2,)), options.device)
    target = torch.empty_like(source)
    return 2 * source.nbytes / time_peer(lambda: target.copy_(source), options)


def time_compiled(row: Row, inputs: list[torch.Tensor], options: argparse.Namespace) -> float:
    """NaN if it fails, as it does on a host with no C compiler. A rehearsal only traces."""
    torch.compiler.reset()  # It stops compiling a function that it has met too often.
    backend = "aot_eager" if options.rehearse else "inductor"
    peer = torch.compile(lambda *xs: row.peer(*xs), backend=backend, dynamic=False, fullgraph=True)
    try:
        return time_peer(lambda: peer(*inputs), options)
    except Exception as error:
        print(f"torch.compile fails on {row.label}: {error!r:.300}", file=sys.stderr)
        return math.nan


def measure(row: Row, runner: Runner, options: argparse.Namespace) -> tuple[int, list[float]]:
    """Gives the bytes moved, and the seconds of tensord, of tensord alone and of the two peers."""
    inputs = [make_input(spec, options.device) for spec in row.inputs]
    wanted = row.peer(*inputs).contiguous()
    runner.prepare(row, inputs, wanted)
    launch = functools.partial(runner.call, "launch")
    peers = time_peer(lambda: row.peer(*inputs), options), time_compiled(row, inputs, options)
    ours = [seconds_each(launch, batch, options.rounds) for batch in (options.batch, 1)]
    check(row, runner.result(wanted), wanted)
    return sum(x.nbytes for x in (*inputs, wanted)), [*ours, *peers]


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="rows whose label contains this")
    parser.add_argument("--rehearse", action="store_true", help="for the stand-in: no figures")
    options = parser.parse_args()
    options.device, options.side, options.batch, options.rounds = (
        ("cpu", 96, 2, 1) if options.rehearse else ("cuda:0", 16384, 32, 5)
    )
    # A row needs up to ten times its largest tensor, for the two libraries and the check.
    if not options.rehearse and torch.cuda.is_available():
        while 10 * 8 * options.side**2 > torch.cuda.mem_get_info()[0]:
            options.side //= 2
    return options


def main() -> int:
    options = parse_options()
    if not options.rehearse and not torch.cuda.is_available():
        print(f"SKIPPED: PyTorch {torch.__version__} finds no GPU")
        return EXIT_SKIPPED
    torch.manual_seed(1)
    runner = Runner(max(8 * options.side**2, 1 << 20), pinned=not options.rehearse)

    def figure(value: float, form: str) -> str:
        return "-" if options.rehearse or math.isnan(value) else format(value, form)

    bandwidth = max(copy_bandwidth(options) for _ in range(2))
    print(f"tensord ({runner.description}), PyTorch {torch.__version__}")
    print(f"A copy reads and writes {figure(bandwidth / 1e9, '.0f')} GB/s.\n")
    columns = "tensord (ms)", "Alone", "PyTorch", "Compiled", "Share", "Speed"
    print_head(f"{options.side**2} elements", *columns)
    shares, speeds, wrong = {}, {}, []
    for row in rows(options.side):
        if options.only not in row.label:
            continue
        try:
            moved, seconds = measure(row, runner, options)
        except (AssertionError, RuntimeError) as error:
            wrong.append(f"FAILED {row.label}: {error}")
            print_row([row.label, "FAILED", *[""] * (len(columns) - 1)])
            continue
        ours, _, eager, compiled = seconds
        share = shares[row.label] = moved / ours / bandwidth
        if not math.isnan(compiled):
            speeds[row.label] = min(eager, compiled) / ours
        cells = [figure(each * 1e3, ".3f") for each in seconds]
        cells += [figure(share, ".0%"), figure(speeds.get(row.label, math.nan), ".2f")]
        print_row([row.label, *cells])
    runner.library.gpu_clear()

    print("", *wrong, sep="\n")
    for figures, least, of in ((shares, TARGET_SHARE, "copy"), (speeds, TARGET_SPEED, "peers")):
        below = [label for label, value in figures.items() if value < least]
        if not options.rehearse:
            print(f"{len(below)} of {len(figures)} rows are under {least:.0%} of the {of}", end="")
            print(f": {'; '.join(below)}" if below else "")
    print(f"{len(shares)} rows agree with PyTorch, and torch.compile ran {len(speeds)}")
    return 1 if wrong or not shares else 0


if __name__ == "__main__":
    sys.exit(main())
