"""How the rate of small calls grows with the network threads. Prints Markdown with a verdict.

A daemon with its default threads runs beside one with a single network thread, and so does a gRPC
server that does no work, which shows how far gRPC itself goes. Each is loaded by several numbers of
`tensorctl bench`, one connection each, and its figure is that of its best number. The target is for
a host of 16 cores. --rehearse runs briefly, and judges nothing.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from measure import compare, cpu_ms, print_head, print_row

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import BUILD, TENSORCTL, Daemon

TARGET, TARGET_CORES = 5, 16
ELEMENTS, IN_FLIGHT = 16, 32
MEASURED, REHEARSED = "--duration 1s --warmup 250ms", "--requests 500 --warmup 0"


def network_threads(daemon):
    threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    return sum((thread / "comm").read_text() == "td-network\n" for thread in threads)


def load(server, generators, length):
    """The calls a second, and the cores that the server and the generators kept busy."""
    command = f"--addr {server.address} --json bench add --shape {ELEMENTS} --no-check"
    command += f" --concurrency {IN_FLIGHT} {length}"
    before = cpu_ms(server.process.pid)
    with ExitStack() as stack:
        running = [
            stack.enter_context(
                subprocess.Popen([TENSORCTL, *command.split()], stdout=subprocess.PIPE)
            )
            for _ in range(generators)
        ]
        outputs = [each.communicate()[0] for each in running]
    if any(each.returncode for each in running):
        sys.exit(f"this failed: tensorctl {command}")
    reports = [json.loads(output) for output in outputs]
    seconds = max(report["warmup_seconds"] + report["seconds"] for report in reports)
    return (
        sum(report["rps"] for report in reports),
        (cpu_ms(server.process.pid) - before) / 1e3 / seconds,
        sum(report["generator_cores"] for report in reports),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-work-server", type=Path, default=BUILD / "testbin" / "no_work_server")
    parser.add_argument("--rehearse", action="store_true")
    options = parser.parse_args()
    rounds, length = (1, REHEARSED) if options.rehearse else (3, MEASURED)
    cores = len(os.sched_getaffinity(0))

    with ExitStack() as stack:

        def start(*flags, **how):
            return stack.enter_context(Daemon(*flags, **how))

        # Small calls never leave the network threads, so the compute threads do not count.
        default = start("--device", "cpu", *(("--threads", 8) if options.rehearse else ()))
        many = network_threads(default)
        if many == 1:
            print(f"not measured: on {cores} cores the daemon has one network thread")
            return
        servers = {("tensord", 1): start("--device", "cpu", "--threads", 1)}
        servers["tensord", many] = default
        for threads in (1, many):
            servers["gRPC core, no work", threads] = start(
                ELEMENTS, threads, program=options.no_work_server, listen=None
            )
        # gRPC deals connections to the threads in turn.
        counts = [many] if options.rehearse else [many, 2 * many]
        runs = {key: {count: [] for count in counts} for key in servers}
        for _ in range(rounds):
            for key, server in servers.items():
                for count in counts:
                    runs[key][count].append(load(server, count, length))

    columns = "Network threads", "Generators", "Calls/s", "Its cores", "Theirs", "Over one thread"
    print_head("Server", *columns)
    rates = {}
    for (name, threads), by_count in runs.items():
        (rate, ours, theirs), count = max(
            (statistics.median_low(each), count) for count, each in by_count.items()
        )
        rates[name, threads] = rate
        figures = f"{rate:,.0f}", f"{ours:.1f}", f"{theirs:.1f}", f"{rate / rates[name, 1]:.2f}x"
        print_row([name, str(threads), str(count), *figures])
    judged = cores >= TARGET_CORES and not options.rehearse
    ratio, verdict = compare(rates["tensord", many] / rates["tensord", 1], TARGET)
    verdict = f"the target: {verdict}" if judged else "not judged"
    print(f"\n{ratio} the rate of one network thread, on {cores} cores; {verdict}")


if __name__ == "__main__":
    main()
