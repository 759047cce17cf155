"""Runs mixed load on a daemon of its own, and judges whether the daemon stays as it was.

    python tests/fault/soak.py --minutes 20

The load comes in rounds. After each, with no client left, every account must return to zero. The
first round warms the daemon up, and the last must leave no more memory, threads or descriptors.
"""

import argparse
import contextlib
import sys
import tempfile
import time
from collections import namedtuple
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from fault.crowd import Crowd
from fault.member import charges, descriptors
from harness.daemon import TENSORD
from harness.stock import process_mib, wait_until

# What fragments of the heap may add, and the threads that gRPC starts and ends as it likes.
SPARE_MIB, SPARE_THREADS = 4, 3
# The daemon gives idle memory back within this time.
TRIM_SECONDS = 4.5

Figures = namedtuple("Figures", "requests mib threads descriptors")


def threads(pid):
    """gRPC's two executors are left out. They grow with the load, to twice the processors each."""
    count = 0
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):
            count += "-execut" not in (task / "comm").read_text()
    return count


def rest(crowd, *, trims):
    with crowd.member("root") as admin:
        try:
            wait_until(lambda: not charges(admin.status()), "every account to return to zero")
        except AssertionError as error:
            error.add_note(str(charges(admin.status())))
            raise
        requests = admin.status().requests
    time.sleep(TRIM_SECONDS if trims else 0.5)
    pid = crowd.daemon.process.pid
    return Figures(requests, process_mib(pid, "RssAnon"), threads(pid), descriptors(pid))


def complaints(first, last, *, memory):
    spare = {"threads": SPARE_THREADS, "descriptors": 0, **({"mib": SPARE_MIB} if memory else {})}
    return [
        f"{name} grew from {getattr(first, name):g} to {getattr(last, name):g}"
        for name, allowed in spare.items()
        if getattr(last, name) > getattr(first, name) + allowed
    ]


def unusual_lines(log):
    return [line for line in log.splitlines() if " info " not in line and "SIGHUP" not in line]


def is_sanitized(program):
    code = program.read_bytes()
    return b"__asan_init" in code or b"__tsan_init" in code


def soak(options, folder):
    module = options.daemon.parents[1] / "lib" / "tensord" / "libtensord_cuda_standin.so"
    # A sanitizer keeps freed memory for itself.
    memory = not is_sanitized(options.daemon)
    module = module if module.exists() else None
    crowd = Crowd(folder, options.daemon, module, options.share, options.seed)
    rounds = []
    with crowd.daemon as daemon:
        print(f"seed {options.seed}, on the CPU" + " and the CUDA stand-in" * bool(module))
        print("seconds  requests  memory MiB  threads  descriptors", flush=True)
        began, cpu_before = time.monotonic(), crowd.cpu_seconds()
        try:
            for _ in range(options.rounds):
                crowd.run(options.minutes * 60 / options.rounds)
                rounds.append(rest(crowd, trims=memory))
                row = "{:7.0f}  {:8}  {:10.1f}  {:7}  {:11}"
                print(row.format(time.monotonic() - began, *rounds[-1]), flush=True)
        except BaseException:
            print(*unusual_lines(daemon.log())[-200:], sep="\n", file=sys.stderr)
            raise
        cores = (crowd.cpu_seconds() - cpu_before) / (time.monotonic() - began)
        errors = [line for line in daemon.log().splitlines() if "INTERNAL" in line]
    print(", ".join(f"{count} {name}" for name, count in sorted(crowd.done.items())))
    print(f"Clients and daemon took {cores:.2f} cores. Every account returned to zero each time.")
    if not memory:
        print("Memory was not judged, since the daemon has a sanitizer.")
    return errors + complaints(rounds[0], rounds[-1], memory=memory)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--minutes", type=float, default=1, help="of load, rests apart (1)")
    parser.add_argument("--rounds", type=int, default=10, help="at least 2 (10)")
    parser.add_argument("--share", type=float, default=0.4, help="of a core; 0 is unpaced (0.4)")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--daemon", type=Path, default=TENSORD, help="another build's program")
    options = parser.parse_args()
    if options.rounds < 2 or options.minutes <= 0 or options.share < 0:
        parser.error("it takes at least 2 rounds, some minutes, and a share that is not negative")
    options.daemon = options.daemon.resolve()
    with tempfile.TemporaryDirectory(prefix="soak-") as folder:
        found = soak(options, Path(folder))
    print("FAILED: " + "; ".join(found) if found else "passed")
    return bool(found)


if __name__ == "__main__":
    sys.exit(main())
