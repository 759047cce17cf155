"""Measures an inline f32 add through tensord and three peers, and prints Markdown.

One load generator, `tensorctl bench`, drives all four over loopback. Their rounds are interleaved,
and each figure is the median of its rounds. Each server's answer is checked once beforehand.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from measure import cpu_ms, print_head, print_row, record_point, record_target

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import BUILD, TENSORCTL, Daemon
from harness.stock import Client, process_mib

PYTHON_SERVER = Path(__file__).parent / "transport_peers" / "python_server.py"
NO_WORK, PROTOBUF, RAW = "gRPC core, no work", "Python, protobuf", "Python, raw bytes"
# A label, the elements of each operand, and the calls in flight.
ROWS = [
    ("16 elements, 1 in flight", 16, 1),
    ("16 elements, 64 in flight", 16, 64),
    ("1 MiB operands, 4 in flight", 1 << 18, 4),
    ("16 MiB operands, 1 in flight", 1 << 22, 1),
]
# The least share of the speed of the server that does no work.
TARGETS = {"small calls": 0.85, "large calls": 0.75}


def start_servers(stack, elements):
    programs = {
        PROTOBUF: [sys.executable, PYTHON_SERVER, "protobuf"],
        RAW: [sys.executable, PYTHON_SERVER, "raw"],
    }
    servers = {"tensord": stack.enter_context(Daemon("--device", "cpu"))}
    no_work = Daemon(elements, program=BUILD / "testbin" / "no_work_server", listen=None)
    servers[NO_WORK] = stack.enter_context(no_work)
    return servers | {name: stack.enter_context(Daemon(program=p)) for name, p in programs.items()}


def check(name, address, elements):
    a, b = np.random.default_rng(0).random((2, elements), "f4")
    with Client(address) as client:
        expected = np.zeros_like(a) if name == NO_WORK else a + b
        np.testing.assert_array_equal(client.call("add", a, b), expected, strict=True)


def load(address, elements, in_flight, seconds):
    command = f"--addr {address} --json bench add --dtype f32 --shape {elements} --no-check"
    command += f" --concurrency {in_flight} --duration {seconds}s"
    done = subprocess.run([TENSORCTL, *command.split()], stdout=subprocess.PIPE)
    if done.returncode:
        sys.exit(f"this failed: tensorctl {command}")
    return json.loads(done.stdout)


def measure(elements, in_flight, rounds, seconds):
    """The median rate and the median p50 of each server."""
    with ExitStack() as stack:
        servers = start_servers(stack, elements)
        results = {name: [] for name in servers}
        for name, server in servers.items():
            check(name, server.address, elements)
        for _ in range(rounds):
            for name, server in servers.items():
                results[name].append(load(server.address, elements, in_flight, seconds))
    return {
        name: (
            statistics.median(run["rps"] for run in runs),
            statistics.median(run["latency_us"]["p50"] for run in runs),
        )
        for name, runs in results.items()
    }


def print_footprint(seconds):
    with Daemon("--device", "cpu") as daemon:
        pid = daemon.process.pid
        print(f"\nFreshly started with `--device cpu`: {process_mib(pid):.1f} MiB resident.")
        check("tensord", daemon.address, ROWS[-1][1])
        time.sleep(7)  # Idle memory has been given back by then.
        before = cpu_ms(pid)
        time.sleep(seconds)
        used = cpu_ms(pid) - before
        print(f"Idle after work: {process_mib(pid):.1f} MiB, {used:.2f} ms of CPU in {seconds} s.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="rows whose label contains this")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=2, help="for each server and round")
    parser.add_argument("--idle-seconds", type=float, default=10, help="0 skips the footprint")
    options = parser.parse_args()

    ratios = "tensord's rate over it", "Its p50 over tensord's"
    print_head("Work", "Server", "Calls/s", "GB/s", "p50 (µs)", *ratios, texts=2)
    shares = {name: {} for name in TARGETS}
    for label, elements, in_flight in ROWS:
        if options.only not in label:
            continue
        results = measure(elements, in_flight, options.rounds, options.seconds)
        our_rate, our_p50 = results["tensord"]
        for name, (rate, p50) in results.items():
            ours = name == "tensord"
            gigabytes = f"{rate * elements * 12 / 1e9:.2f}" if elements > 16 else ""
            cells = [label if ours else "", name, f"{rate:,.0f}", gigabytes, f"{p50:,.0f}"]
            print_row(
                cells + ["" if ours else f"{x:.2f}x" for x in (our_rate / rate, p50 / our_p50)]
            )
            if not ours:
                record_point("transport", label, name, our_rate / rate)
        rate, p50 = results[NO_WORK]
        if elements > 16:
            shares["large calls"][f"at {elements >> 18} MiB"] = our_rate / rate
        elif in_flight > 1:
            shares["small calls"]["in rate"] = our_rate / rate
        else:
            shares["small calls"]["in latency"] = p50 / our_p50
    for name, each in shares.items():
        if each:
            # Rounded down, so that a miss never reads as the target.
            text = ", ".join(f"{int(100 * share)}% {where}" for where, share in each.items())
            record_target(name, text, min(each.values()) >= TARGETS[name])
    if options.idle_seconds:
        print_footprint(options.idle_seconds)


if __name__ == "__main__":
    main()
