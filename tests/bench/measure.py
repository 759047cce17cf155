"""What the benchmarks share: timing, Markdown tables, and the records that run.py gathers."""

import json
import os
import statistics
import time
from collections.abc import Callable, Iterable
from pathlib import Path


def time_ms(work: Callable[[], object], seconds: float, pause: float = 0.02) -> float:
    """The median time of work. The pause lets the previous library's threads stop spinning."""
    time.sleep(pause)
    work()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while not times or time.perf_counter() < end:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times) * 1e3


def cpu_ms(pid: int) -> float:
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e6


def print_row(cells: Iterable[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*columns: str, texts: int = 1) -> None:
    """The first columns hold text, and the others figures."""
    print_row(columns)
    print("|" + "---|" * texts + "---:|" * (len(columns) - texts))


def compare(ratio: float, target: float | None) -> list[str]:
    verdict = f"{target}x, {'met' if ratio >= target else '**missed**'}" if target else ""
    return [f"{ratio:.2f}x", verdict]


def _record(**fields: object) -> None:
    if path := os.environ.get("TENSORD_BENCH_RECORDS"):
        with open(path, "a") as file:
            print(json.dumps(fields), file=file)


def record_target(name: str, measured: str, met: bool) -> None:
    """Fills the row of the summary that has this name in run.py."""
    _record(target=name, measured=measured, met=bool(met))


def record_point(plot: str, row: str, series: str, ratio: float) -> None:
    """Adds tensord's speed over a peer's to a plot."""
    _record(plot=plot, row=row, series=series, ratio=ratio)
