"""Times a fused expression on resident tensors from Python, and prints Markdown.

tensord's time covers building the lazy expression, the round trip and reading the number. NumPy and
eager PyTorch compute the same in this process, on the CPU. With a GPU as the device, a second
figure gives the bytes that a fused chain must read and write, per second, over those of PyTorch's
copy. Several threads then call at once, so that the GPU does not wait for a round trip.
"""

import argparse
import math
import os
import statistics
import sys
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import tensord
import torch
from gpu import copy_bandwidth, seconds_each
from measure import time_ms

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import Daemon

TARGET_RATIO = 6
TARGET_SHARE = 0.9
CALLERS = 4


def chain(td: tensord.Client, a: tensord.Array, b: tensord.Array) -> tensord.Array:
    return td.op("gelu", a * 1.5 + b) * b


def torch_chain(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return torch.nn.functional.gelu(a * 1.5 + b, approximate="tanh") * b


def numpy_chain(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    x = a * 1.5 + b
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x))) * b


def operands(count: int) -> list[np.ndarray]:
    random = np.random.default_rng(1)
    return [random.standard_normal(count, np.float32) for _ in range(2)]


def verdict(reached: bool) -> str:
    return "met" if reached else "**missed**"


def print_race(td: tensord.Client, options: argparse.Namespace) -> None:
    hosts = operands(options.elements)
    resident, tensors = [td.put(x) for x in hosts], [torch.from_numpy(x) for x in hosts]
    works: dict[str, Callable[[], float]] = {
        "tensord": lambda: float(chain(td, *resident).sum()),
        "NumPy": lambda: float(numpy_chain(*hosts).sum()),
        "PyTorch": lambda: float(torch_chain(*tensors).sum()),
    }
    wanted = numpy_chain(*hosts).sum(dtype=np.float64)
    np.testing.assert_allclose([work() for work in works.values()], wanted, rtol=1e-4)

    times = defaultdict(list)
    for _ in range(options.rounds):
        for name, work in works.items():
            times[name].append(time_ms(work, options.seconds))
    ms = {name: statistics.median(values) for name, values in times.items()}
    ratio = min(ms["NumPy"], ms["PyTorch"]) / ms["tensord"]
    heading = f"Work, {options.elements:,} of f32 | tensord (ms) | NumPy | PyTorch"
    print(f"| {heading} | Against the faster | Target |\n|---|---:|---:|---:|---:|---|")
    cells = [f"{each:.2f}" for each in ms.values()]
    cells += [f"{ratio:.2f}x", f"{TARGET_RATIO}x, {verdict(ratio >= TARGET_RATIO)}"]
    print(f"| `sum(gelu(a * 1.5 + b) * b)` | {' | '.join(cells)} |", flush=True)


def print_share(td: tensord.Client, options: argparse.Namespace) -> None:
    hosts = operands(options.side**2)
    a, b = (td.put(x) for x in hosts)
    sample = slice(None, None, 4099)
    wanted = numpy_chain(*(x[sample] for x in hosts))
    np.testing.assert_allclose(chain(td, a, b).keep()[sample], wanted, rtol=1e-4, atol=1e-5)

    def once(_: int) -> None:
        chain(td, a, b).keep()

    with ThreadPoolExecutor(CALLERS) as pool:

        def launch(count: int) -> None:
            list(pool.map(once, range(count)))

        seconds = [seconds_each(launch, batch, options.rounds) for batch in (options.batch, 1)]
    bandwidth = max(copy_bandwidth(options) for _ in range(2))
    share = 3 * a.nbytes / seconds[0] / bandwidth
    cells = [f"{each * 1e3:.3f}" for each in seconds]
    cells += [f"{bandwidth / 1e9:.0f}", f"{share:.0%}"]
    cells += [f"{TARGET_SHARE:.0%}, {verdict(share >= TARGET_SHARE)}"]
    heading = f"Work, {a.size:,} of f32 | tensord (ms) | Alone | A copy (GB/s) | Share | Target"
    print(f"\n| {heading} |\n|---|---:|---:|---:|---:|---|")
    shown = ["-"] * len(cells) if options.rehearse else cells
    print(f"| `gelu(a * 1.5 + b) * b`, kept | {' | '.join(shown)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cpu or cuda:N")
    parser.add_argument("--elements", type=int, default=16 << 20)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="for each library and round")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--rehearse", action="store_true", help="the GPU's row, with no figures")
    options = parser.parse_args()
    options.side, options.batch = (96, 2) if options.rehearse else (16384, 64)
    on_gpu = options.device != "cpu"
    if on_gpu:
        torch.cuda.set_device(options.device)

    torch.set_num_threads(options.threads)
    with (
        Daemon("--device", options.device, "--threads", options.threads) as daemon,
        tensord.connect(daemon.address, token="", insecure=True, device=options.device) as td,
    ):
        (device,) = (each for each in td.status().devices if each.name == options.device)
        versions = f"NumPy {np.__version__}, PyTorch {torch.__version__}"
        print(f"tensord ({device.description}), {versions}\n")
        if not options.rehearse:
            print_race(td, options)
        if on_gpu or options.rehearse:
            print_share(td, options)


if __name__ == "__main__":
    main()
