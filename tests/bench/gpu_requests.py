"""Measures what a GPU adds to a request, and prints Markdown.

An upload through shared memory is held against PyTorch's copy from pinned memory, and a small op on
resident tensors against the same request on the CPU. The rounds of each comparison are interleaved,
and a figure is the median of its rounds. Only a wrong result or a failure makes the exit status 1.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from gpu import time_peer
from measure import print_head, print_row

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import TENSORCTL, Daemon

GPU = "cuda:0"
TARGET_SHARE = 0.8
TARGET_EXTRA_US = 30


def output_of(*command: object) -> bytes:
    return subprocess.run(list(map(str, command)), stdout=subprocess.PIPE, check=True).stdout


def medians(works: list[Callable[[], float]], options: argparse.Namespace) -> list[float]:
    rounds = [[work() for work in works] for _ in range(options.rounds)]
    return [statistics.median(each) for each in zip(*rounds, strict=True)]


def print_figures(label: str, cells: list[str], options: argparse.Namespace) -> None:
    print_row([label, *(["-"] * len(cells) if options.rehearse else cells)])


def verdict(target: str, reached: bool) -> str:
    return f"{target}, {'met' if reached else '**missed**'}"


def compare_uploads(address: str, options: argparse.Namespace) -> None:
    """A put names no device, so it goes to the daemon's GPU."""
    source = torch.ones(options.bytes, dtype=torch.uint8, pin_memory=not options.rehearse)
    target = torch.empty_like(source, device="cpu" if options.rehearse else GPU)

    def copy() -> float:
        return 1 / time_peer(lambda: target.copy_(source, non_blocking=True), options)

    def put(load: str) -> Callable[[], float]:
        words = options.driver, load, address, options.bytes, options.seconds, "default"
        return lambda: float(output_of(*words))

    rates = medians([copy, put("put-preshared"), put("put")], options)
    labels = (
        "PyTorch, from pinned memory",
        "`Put`, from `tensord_shared_alloc`",
        "`Put`, from ordinary memory by way of shared",
    )
    goals = "", verdict(f"{TARGET_SHARE:.0%}", rates[1] >= TARGET_SHARE * rates[0]), ""
    print_head(f"{options.bytes >> 20} MiB to the GPU", "GB/s", "Share", "Target")
    for label, rate, goal in zip(labels, rates, goals, strict=True):
        cells = [f"{rate * options.bytes / 1e9:.1f}", f"{rate / rates[0]:.0%}", goal]
        print_figures(label, cells, options)


def compare_small_ops(address: str, options: argparse.Namespace) -> None:
    def latency(op: str, device: str) -> Callable[[], float]:
        words = [TENSORCTL, "bench", op, "--shape", 16, "--resident", "--device", device]
        words += ["--requests", options.calls, "--warmup", "100ms", "--json", "--addr", address]
        return lambda: json.loads(output_of(*words))["latency_us"]["p50"]

    print_head("16 resident f32, one call at a time", "CPU (µs)", "GPU", "More", "Target")
    for op in ("add", "sum"):
        cpu, gpu = medians([latency(op, "cpu"), latency(op, GPU)], options)
        cells = [f"{each:.1f}" for each in (cpu, gpu, gpu - cpu)]
        cells.append(verdict(f"{TARGET_EXTRA_US} µs", gpu - cpu <= TARGET_EXTRA_US))
        print_figures(f"`{op}`", cells, options)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("driver", type=Path, help="the program resident_driver")
    parser.add_argument("--rehearse", action="store_true", help="for the stand-in: no figures")
    options = parser.parse_args()
    options.bytes, options.seconds, options.calls, options.batch, options.rounds = (
        (1 << 20, 0, 2, 1, 1) if options.rehearse else (128 << 20, 1, 5000, 8, 3)
    )
    with (
        tempfile.TemporaryDirectory() as folder,
        Daemon("--device", "cpu", "--device", GPU, listen=f"unix:{folder}/socket") as daemon,
    ):
        compare_uploads(daemon.address, options)
        print()
        compare_small_ops(daemon.address, options)
    print("\nevery answer was right")


if __name__ == "__main__":
    main()
