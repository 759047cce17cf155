"""Measures Put, Get, shared memory and Stream from C against baselines, and prints Markdown.

The rounds of a comparison are interleaved, and each figure is the median of its rounds. Each runs
twice: with the client's malloc as it comes, and tuned as docs/c-client.md advises.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import compare, print_row

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import BUILD, Daemon
from harness.stock import process_mib

MIB = 1 << 20
# A label, the link, the bytes of a tensor and how many of them cross it each time. Then the loads,
# baseline first, each with its least ratio to the baseline.
COMPARISONS = [
    (
        ("Transfer of 256 MiB over TCP", "tcp", 256 * MIB, 1),
        [("tcp", "Raw TCP", None), ("put", "`Put`", 0.7), ("get", "`Get`", 0.7)],
    ),
    (
        ("`add` of 16 MiB operands on a Unix socket", "unix", 16 * MIB, 3),
        [
            ("inline", "Inline `Call`", None),
            ("shared", "Shared memory, automatic", 3),
            ("preshared", "Shared memory, from `tensord_shared_alloc`", 3),
        ],
    ),
    (
        ("`add` of 16 elements over TCP", "tcp", 64, 0),
        [
            ("calls", "`Call`, 64 in flight", None),
            ("stream", "`Stream`, 64 in flight", 3),
            ("stream-loop", "`Stream`, sent from a loop", 3),
        ],
    ),
]


def drive(*arguments):
    command = [BUILD / "testbin" / "resident_driver", *map(str, arguments)]
    return float(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def print_comparison(work, loads, malloc, options):
    label, link, size, crossings = work
    rates = {load: [] for load, _, _ in loads}
    with tempfile.TemporaryDirectory() as folder:
        listen = "127.0.0.1:0" if link == "tcp" else f"unix:{folder}/socket"
        with Daemon("--device", "cpu", "--listen", listen) as daemon:
            for _ in range(options.rounds):
                for load, runs in rates.items():
                    runs.append(drive(load, daemon.address, size, options.seconds, malloc))
    medians = [statistics.median(runs) for runs in rates.values()]
    for (_, name, target), rate in zip(loads, medians, strict=True):
        cells = ["", ""] if target else [label, malloc]
        cells += [name, f"{rate:,.{1 if crossings else 0}f}"]
        cells += [f"{rate * size * crossings / 1e9:.2f}" if crossings else ""]
        print_row(cells + (compare(rate / medians[0], target) if target else ["", ""]))


def print_round_trip(mib):
    with Daemon("--device", "cpu", "--memory", f"{mib + 256}M") as daemon:
        seconds = 1 / drive("round-trip", daemon.address, mib * MIB, 0, "default")
        peak = process_mib(daemon.process.pid, "VmHWM")
    print(f"\nA tensor of {mib:,} MiB went up and came back equal in {seconds:.1f} s.", end=" ")
    print(f"The daemon's peak resident memory was {peak:,.0f} MiB.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="comparisons whose label contains this")
    parser.add_argument("--rounds", type=int, default=5, help="0 skips the comparisons")
    parser.add_argument("--seconds", type=float, default=2, help="for each load and round")
    parser.add_argument(
        "--round-trip",
        type=int,
        nargs="?",
        const=5120,
        metavar="MIB",
        help="also sends one tensor up and back, of 5 GiB unless a size is given",
    )
    options = parser.parse_args()

    if options.rounds:
        print("| Work | Client's malloc | Way | Per second | GB/s | Over the baseline | Target |")
        print("|---|---|---|---:|---:|---:|---|")
        for work, loads in COMPARISONS:
            for malloc in ("default", "tuned") if options.only in work[0] else ():
                print_comparison(work, loads, malloc, options)
    if options.round_trip:
        print_round_trip(options.round_trip)


if __name__ == "__main__":
    main()
