"""Times tensord's CPU kernels beside NumPy and PyTorch, in one process, and prints Markdown.

All three work on the same arrays, which NumPy puts on huge pages, and write to a kept output. They
take turns, and a figure is the median of a library's fastest round. Each peer's result is checked
against tensord's.
"""

import argparse
import functools
import math
import os
import re
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import threadpoolctl
import torch
from kernel_rows import FAMILIES, SIZES, Row
from measure import print_head, print_row, record_point, record_target

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from kernel_runner.memory import PASSES, REPEATS, bandwidth
from kernel_runner.program import DTYPES, Runner, aligned

MEAN_TARGET, ROW_TARGET, BANDWIDTH_TARGET = 1.5, 0.9, 0.85
CORES = sorted(os.sched_getaffinity(0))
LARGEST = list(SIZES)[-1]
LIBRARIES = {"np": np, "torch": torch, "nn": torch._C._nn, "F": torch.nn.functional}


@dataclass
class Result:
    seconds: dict[str, float]  # By library.
    share: float | None  # Of the memory's bandwidth.

    @property
    def ratio(self) -> float:
        ours, *peers = self.seconds.values()
        return min(peers) / ours


@functools.lru_cache(maxsize=12)
def make_input(spec: str, n: int, seed: int) -> np.ndarray:
    dtype, shape, marks, bound = re.fullmatch(r"(\w+)\[(.*)\]([^<]*)<?(.*)", spec).groups()
    sizes, random = {"n": n, "s": math.isqrt(n)}, np.random.default_rng(seed)
    x = aligned(eval(f"[{shape}]", sizes), DTYPES[dtype])
    if bound:
        x[...] = random.integers(0, eval(bound, sizes), x.shape)
    elif x.dtype.kind in "iu":
        x[...] = random.integers(1, min(np.iinfo(x.dtype).max, 10**6), x.shape)
    elif x.dtype.kind == "b":
        x[...] = "0" not in marks and random.integers(0, 2, x.shape, np.bool_)
    else:
        parts = x.view(x.real.dtype)
        values = random.standard_normal(parts.shape, np.float32) + 1e-9
        parts[...] = abs(values) if "+" in marks else np.sign(values) if "1" in marks else values
    if "^" in marks:
        x.sort()
    return x.T if "T" in marks else x


def to_torch(x: np.ndarray) -> torch.Tensor:
    if x.dtype == DTYPES["bf16"]:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x)


def sample(x: np.ndarray | torch.Tensor, count: int) -> np.ndarray:
    """Some thousands of the first count elements."""
    part = x.reshape(-1)[: count : 1 + count // 9973]
    if isinstance(part, torch.Tensor):
        part = (part.float() if part.dtype == torch.bfloat16 else part).numpy()
    return part.astype(np.complex128)


def check(row: Row, runner: Runner, out: np.ndarray, statement: str, scope: dict) -> None:
    """Finds a row whose libraries do different work. The conformance suite judges the last bits."""
    out[...] = 0
    exec(statement, scope)
    theirs = scope.pop("new", out)
    count = math.prod(theirs.shape)
    wanted = sample(theirs, count)
    out[...] = 0
    if runner.run():
        raise RuntimeError(runner.error())
    got, room = sample(out, count), 3e-2 if out.itemsize == 2 else 2e-3
    if not row.repeatable:
        got, wanted, room = got.std(), wanted.std(), 4 / math.sqrt(got.size)
    atol = room * np.median(abs(wanted)) + (room if out.itemsize == 2 else 0)
    np.testing.assert_allclose(got, wanted, rtol=room, atol=atol, err_msg=statement)


def timer(statement: str, scope: dict, clock: Callable[[], float]) -> Callable[[int], float]:
    """The names become local variables, which are the quickest to read and may be assigned."""
    setup = "; ".join(f"{name} = scope[{name!r}]" for name in scope if name != "__builtins__")
    return timeit.Timer(statement, setup, clock, globals={"scope": scope}).timeit


def let_threads_stop(pause: float) -> None:
    """OpenBLAS's threads spin for a tenth of a second, and would take a core from the next."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(pause)
        if not pause or time.process_time() - before < 0.7 * pause:
            return


def spread_torch(threads: int) -> None:
    """Gives each of PyTorch's helpers a core. Two that spin on one core take 8 ms for any op."""
    torch.set_num_threads(threads)
    before = set(os.listdir("/proc/self/task"))
    torch.ones(1 << 22).sum()
    for task, core in zip(set(os.listdir("/proc/self/task")) - before, CORES[1:], strict=False):
        os.sched_setaffinity(int(task), {core})


def on_first_core(run: Callable[[int], float], count: int) -> float:
    """Keeps the caller away from those helpers."""
    os.sched_setaffinity(0, CORES[:1])
    seconds = run(count)
    os.sched_setaffinity(0, CORES)
    return seconds


def race(timers: dict[str, Callable[[int], float]], options: argparse.Namespace) -> dict:
    best = dict.fromkeys(timers, math.inf)
    for _ in range(options.rounds):
        for name, run in timers.items():
            rivals = [seconds for other, seconds in best.items() if other != "tensord"]
            if name != "tensord" and math.inf > best[name] > 3 * min(rivals):
                continue  # It is not the faster peer.
            let_threads_stop(options.pause)
            once = min(run(1) for _ in range(1 if best[name] < math.inf else 2))
            batch = math.ceil(5e-4 / once)
            times = [run(batch) / batch for _ in range(round(options.seconds / once / batch))]
            best[name] = min(best[name], statistics.median(times or [once]))
    return best


def share_of_bandwidth(
    run: Callable[[int], float], moved: int, copies: bool, options: argparse.Namespace
) -> float:
    """The two take turns, since a host's other guests change its bandwidth by the second."""
    shares = []
    for _ in range(options.rounds):
        ceiling = bandwidth(moved, copies, CORES[: options.threads], options.clock)
        shares.append(moved * PASSES / min(run(PASSES) for _ in range(REPEATS)) / ceiling)
    return statistics.median(shares)


def measure(row: Row, n: int, runner: Runner, options: argparse.Namespace) -> Result:
    specs = filter(None, row.inputs.split("; "))
    arrays = {"abc"[i]: make_input(spec, n, i) for i, spec in enumerate(specs)}
    sizes = {"n": n, "s": math.isqrt(n)}
    out = runner.build(row.ours, arrays, sizes)
    moved = sum(x.nbytes for x in (out, *arrays.values()))
    arrays["out"] = out
    if "tmp" in f"{row.numpy} {row.torch}":
        arrays["tmp"] = aligned(arrays["a"].shape, arrays["a"].dtype)
    scopes = {
        "NumPy": (row.numpy, arrays | {"rng": np.random.Generator(np.random.SFC64(1))}),
        "PyTorch": (row.torch, {name: to_torch(x) for name, x in arrays.items()}),
    }
    timers = {"tensord": timer("run()", {"run": runner.run}, options.clock)}
    for name, (statement, scope) in scopes.items():
        if statement:
            check(row, runner, out, statement, scope | sizes | LIBRARIES)
            timers[name] = timer(statement, scope | sizes | LIBRARIES, options.clock)
    if "PyTorch" in timers:
        timers["PyTorch"] = functools.partial(on_first_core, timers["PyTorch"])
    seconds = race(timers, options)
    if not row.waits_for_memory or n != SIZES[LARGEST]:
        return Result(seconds, None)
    let_threads_stop(options.pause)
    copies = 100 * out.nbytes >= moved
    return Result(seconds, share_of_bandwidth(timers["tensord"], moved, copies, options))


def print_results(label: str, results: dict[str, Result], sizes: list[str]) -> None:
    def ratio(result: Result | None) -> str:
        text = f"{result.ratio:.2f}" if result else ""
        return f"**{text}**" if result and result.ratio < ROW_TARGET else text

    last = list(results.values())[-1]
    times = (last.seconds.get(name) for name in ("tensord", "NumPy", "PyTorch"))
    cells = [label, *(ratio(results.get(size)) for size in sizes)]
    cells += [
        f"{each * 1e3:.3g}" if each and each < 1 else f"{each * 1e3:.0f}" if each else ""
        for each in times
    ]
    print_row([*cells, f"{last.share:.0%}" if last.share else ""])


def print_summary(families: dict[str, list[dict[str, Result]]], sizes: list[str]) -> None:
    everything = [results for rows in families.values() for results in rows]
    print()
    print_head("Family", "Rows", *sizes, "All sizes", "Worst")
    for name, rows in (families | {"all": everything}).items():
        by_size = [[each[size].ratio for each in rows if size in each] for size in sizes]
        ratios = [ratio for each in by_size for ratio in each]
        means = [f"{statistics.geometric_mean(r):.2f}" if r else "" for r in (*by_size, ratios)]
        print_row([name, str(len(rows)), *means, f"{min(ratios):.2f}"])

    mean, lost = statistics.geometric_mean(ratios), sum(ratio < ROW_TARGET for ratio in ratios)
    record_target(
        "kernel mean",
        f"{mean:.2f}x; the median is {statistics.median(ratios):.2f}x",
        mean >= MEAN_TARGET,
    )
    text = f"{lost} of {len(ratios)} are under; the worst is {min(ratios):.2f}x"
    record_target("kernel rows", text, lost == 0)
    if shares := [each.share for rows in everything for each in rows.values() if each.share]:
        reached = sum(share >= BANDWIDTH_TARGET for share in shares)
        text = f"{reached} of {len(shares)} reach it; the median is {statistics.median(shares):.0%}"
        record_target("bandwidth", f"{text}, the worst {min(shares):.0%}", reached == len(shares))


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="rows whose family or label has this pattern")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.02, help="for each library and round")
    parser.add_argument("--pause", type=float, default=0.01, help="for spinning threads to stop")
    parser.add_argument("--threads", type=int, default=len(CORES))
    parser.add_argument("--busy", action="store_true", help="loops alone, by processor time")
    options = parser.parse_args()
    options.clock = time.process_time if options.busy else time.perf_counter
    if options.busy:
        options.threads, options.pause = 1, 0
    return options


def main() -> None:
    options = parse_options()
    runner = Runner(options.threads, never_hop=options.busy)
    spread_torch(options.threads)
    threadpoolctl.threadpool_limits(options.threads, "blas")
    torch.set_grad_enabled(False)
    rates = (bandwidth(1 << 29, c, CORES[: options.threads], options.clock) for c in (True, False))
    copy, read = (f"{rate / 1e9:.1f} GB/s" for rate in rates)
    print(f"tensord ({runner.description}), NumPy {np.__version__}, PyTorch {torch.__version__}.")
    print(f"Over 512 MiB, memory copies at {copy}, read plus written, and reads at {read}.\n")
    times = f"tensord, {options.sizes[-1]} (ms)", "NumPy", "PyTorch"
    print_head("Work", *options.sizes, *times, "Of bandwidth")
    families: dict[str, list[dict[str, Result]]] = {}
    for family, rows in FAMILIES.items():
        for row in rows:
            sizes = [size for size in options.sizes if SIZES[size] >= row.least]
            if not sizes or not re.search(options.only, f"{family} {row.label}"):
                continue
            results = {size: measure(row, SIZES[size], runner, options) for size in sizes}
            families.setdefault(family, []).append(results)
            print_results(row.label, results, options.sizes)
            for size, result in results.items():
                record_point("kernels", family, size, result.ratio)
    if not families:
        sys.exit(f"no row matches {options.only!r}")
    print_summary(families, options.sizes)


if __name__ == "__main__":
    main()
