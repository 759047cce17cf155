"""Times the building of lazy ops beside NumPy's on a tiny array, and prints Markdown.

The two take turns, and each figure is the fastest of many short runs, which a busy machine disturbs
least. It then counts the round trips of a read.
"""

import itertools
import sys
import timeit
from pathlib import Path

import numpy as np
import pytest
import tensord
import tensord.array_api as xp

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import Daemon
from harness.watch import Calls

TARGET_RATIO = 20
RUNS, CALLS = 60, 200

EXPRESSIONS = (
    *("x + y", "x * 2.5", "3 - x", "x < y", "-x", "x * scalar", "x + host", "x @ y"),
    *("x.sum(axis=0)", "x.max(axis=(0, 1), keepdims=True)", "x.mean(axis=1)"),
    *("x[1:3]", "x[::2, 1:]", "x[1]", "x[:, 0]", "x[..., None]", "x[1:3] + 1", "x[1, 2]"),
    *("x.reshape(2, 8)", "x.T", "x.astype(xp.float64)"),
    *("xp.zeros(4)", "xp.vecdot(x, y)", "x.mT", "x.ravel()"),
    # Their bounds are new each time, so nothing that was remembered helps.
    *("rows[(i := next(count)) : i + 2]", "rows[next(count)]", "rows[next(count)] + 1"),
    *("z[1, 2] = 5", "z[1] = row", "z[1:3] = 0", "z[mask] = 0", "z[1] += 1"),
    *("xp.asarray(host)", "xp.array(host)", "xp.asarray([1.0, 2.0])"),
    *("xp.exp(x)", "xp.add(x, y)", "xp.maximum(x, 0)", "xp.where(mask, x, y)", "xp.matmul(x, y)"),
    *("xp.sum(x, axis=1)", "xp.argmin(x, axis=1)", "xp.std(x, axis=0)", "xp.concat((x, y))"),
    *("xp.reshape(x, (2, 8))", "xp.permute_dims(x, (1, 0))", "xp.astype(x, xp.float64)"),
)


def names_in(namespace):
    host = np.arange(16, dtype=np.float32).reshape(4, 4)
    x, y = namespace.asarray(host), namespace.asarray(host + 1)
    rows = namespace.zeros((4 * RUNS * CALLS, 4))
    names = {"x": x, "y": y, "mask": x < y, "rows": rows, "host": host, "scalar": host[0, 1]}
    names |= {"z": x.copy(), "row": y[0].copy()}
    return {"xp": namespace, "count": itertools.count(), **names}


def microseconds(expression, *scopes):
    timers = [timeit.Timer(expression, "import gc; gc.enable()", globals=each) for each in scopes]
    runs = [[timer.timeit(CALLS) for timer in timers] for _ in range(RUNS)]
    return [min(times) / CALLS * 1e6 for times in zip(*runs, strict=True)]


def print_building():
    scopes = names_in(np), names_in(xp)
    print("| Expression | NumPy, µs | Lazy, µs | Ratio |\n|---|---|---|---|")
    for expression in EXPRESSIONS:
        eager, lazy = microseconds(expression, *scopes)
        mark = "" if lazy < TARGET_RATIO * eager else f", over {TARGET_RATIO}"
        print(f"| `{expression}` | {eager:.2f} | {lazy:.2f} | {lazy / eager:.1f}{mark} |")
    print()


def print_reading(td):
    print("| Result | Round trips | Read, ms |\n|---|---|---|")
    with pytest.MonkeyPatch.context() as patch:
        calls = Calls(patch)
        for count in (4, 1 << 18, 1 << 24):
            x = td.put(np.ones(count, np.float32))
            calls.take()
            times = timeit.repeat(lambda x=x: (x * 2 + 1).numpy(), number=1, repeat=10)
            print(f"| {x.nbytes:,} bytes | {len(calls.take()) / 10:g} | {min(times) * 1e3:.2f} |")


def main():
    with Daemon("--device", "cpu") as daemon, tensord.connect(daemon.address) as td:
        xp.set_client(td)
        print_building()
        print_reading(td)


if __name__ == "__main__":
    main()
