"""How tenants share one device, and what overload does to it. Prints Markdown with verdicts.

    python3 tests/bench/sharing.py [--device cuda:0] [--rehearse] [shares] [flood] [overload]

It starts a daemon of its own, and runs one `tensorctl bench` for each tenant. The exit status is 1
if a target is missed. --rehearse runs tiny jobs briefly, and judges nothing.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import TENSORCTL
from harness.tenants import SharedDaemon

Json = dict[str, Any]
TENANTS = {"one": {"weight": 1}, "three": {"weight": 3}, "admin": {"admin": True}}
MEMORY_MIB = 256
OVERHEAD_MIB = MEMORY_MIB + 256  # For gRPC, as docs/daemon.md states it.
OVERLOAD = 5


@dataclass
class Row:
    what: str
    measured: str
    target: str
    met: bool


class Bench:
    def __init__(self, daemon: SharedDaemon, device: str, rehearse: bool) -> None:
        self.daemon, self.device, self.rehearse = daemon, device, rehearse
        self.seconds = 0.15 if rehearse else 3.0
        self.columns = 64 if rehearse else 4096 if device == "cpu" else 65536
        self.rows_per_ms = 1.0
        if not rehearse:
            self.calibrate()

    @contextmanager
    def tensorctl(self, tenant: str, *words: str, feed: str = "") -> Iterator[Callable[[], Json]]:
        """Gives a function that waits for the command's report."""
        env = {"TENSORD_ADDR": self.daemon.address, "TENSORD_TOKEN": self.daemon.tokens[tenant]}
        with subprocess.Popen(
            [TENSORCTL, "--json", *words],
            env={**os.environ, **env},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            assert process.stdin
            process.stdin.write(feed)
            process.stdin.close()

            def report() -> Json:
                assert process.stdout
                result: Json = json.load(process.stdout)
                if "error" in result:
                    raise RuntimeError(f"tensorctl {words[0]} failed: {result['error']}")
                return result

            try:
                yield report
            finally:
                process.kill()

    def load(self, tenant: str, entry: Json, **keys: Any) -> Any:
        scenario = {"mix": [entry], "device": self.device, "check": False, "warmup": "0s"}
        scenario |= {"duration": f"{self.seconds}s", **keys}
        return self.tensorctl(tenant, "bench", "--scenario", "-", feed=json.dumps(scenario))

    def run(self, tenant: str, entry: Json, **keys: Any) -> Json:
        with self.load(tenant, entry, **keys) as report:
            result: Json = report()
        return result

    def job(self, ms: float) -> Json:
        """One fused step over a broadcast: much work, with little to send or to hold."""
        shapes = {"a": [max(round(ms * self.rows_per_ms), 2), 1], "b": [self.columns]}
        inputs = {name: {"shape": shape, "data": "resident"} for name, shape in shapes.items()}
        return {"program": "sum(tanh(a * b))", "inputs": inputs}

    def job_ms(self, ms: float) -> float:
        """What such a job really takes, alone."""
        result = self.run("admin", self.job(ms), duration="20s", requests=4)
        return float(result["parts_us"]["compute"]["min"]) / 1000

    def calibrate(self) -> None:
        for _ in range(3):
            self.rows_per_ms *= min(100 / self.job_ms(100), 200)

    def uses(self) -> dict[str, Json]:
        """Each tenant's part of the device."""
        with self.tensorctl("admin", "status") as report:
            tenants = report()["tenants"]
        return {t["name"]: d for t in tenants for d in t["devices"] if d["name"] == self.device}

    def wait_for(self, condition: Callable[[dict[str, Json]], bool]) -> dict[str, Json]:
        deadline = time.monotonic() + 30
        while not condition(uses := self.uses()):
            if time.monotonic() > deadline:
                raise RuntimeError(f"the load is not what it should be: {uses}")
            time.sleep(0.02)
        return uses

    @contextmanager
    def saturating(self, tenant: str, ms: float, in_flight: int) -> Iterator[None]:
        completed = self.uses()[tenant]["completed"]
        with self.load(tenant, self.job(ms), concurrency=in_flight, duration="120s"):
            self.wait_for(lambda uses: uses[tenant]["completed"] > completed)
            yield
        self.wait_for(lambda uses: not uses[tenant]["running"] + uses[tenant]["queued"])


def shares(bench: Bench) -> Iterator[Row]:
    for light, heavy in [((10, 8), (10, 8)), ((100, 8), (1, 16)), ((1, 64), (100, 2))]:
        with bench.saturating("one", *light), bench.saturating("three", *heavy):
            before = bench.uses()
            time.sleep(bench.seconds)
            after = bench.uses()
        one, three = (
            after[t]["busy_seconds"] - before[t]["busy_seconds"] for t in ("one", "three")
        )
        # Finished work is a witness that does not rest on the daemon's own timing.
        done = [after[t]["completed"] - before[t]["completed"] for t in ("one", "three")]
        ratio = three / one if one else float("inf")
        yield Row(
            "Device time, weight 3 ({1} of {0} ms in flight)".format(*heavy)
            + " over weight 1 ({1} of {0} ms)".format(*light),
            f"{ratio:.2f} ({done[1]} and {done[0]} jobs done)",
            "2.7 to 3.3",
            2.7 <= ratio <= 3.3,
        )


def flood(bench: Bench) -> Iterator[Row]:
    job_ms = bench.job_ms(100)
    small = {"op": "add", "shape": 256}
    bench.run("one", small, requests=1, duration="20s")
    with bench.saturating("three", 100, 32):
        result = bench.run("one", small, rate=200)
    p99 = result["latency_us"]["p99"] / 1000
    yield Row(
        f"p99 of small calls at weight 1, beside 32 of {job_ms:.0f} ms in flight at weight 3",
        f"{p99:.2f} ms ({result['requests']} calls, {result['errors']} errors)",
        f"under {job_ms / 10:.1f} ms",
        result["requests"] > result["errors"] == 0 and p99 < job_ms / 10,
    )


def memory_mib(pid: int, field: str) -> float:
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def overload(bench: Bench) -> Iterator[Row]:
    job, pid = bench.job(5), bench.daemon.process.pid
    brief = {"duration": f"{bench.seconds / 2}s", "warmup": f"{bench.seconds / 30}s"}
    best = max(bench.run("one", job, concurrency=n, **brief)["rps"] for n in (2, 8))
    idle_mib = memory_mib(pid, "VmRSS")
    rate = 200 if bench.rehearse else max(round(OVERLOAD * best), 1)
    for what, keys in [
        ("100 ms deadlines", {"timeout": "100ms", "concurrency": 4000}),
        ("no deadlines", {"concurrency": 4000}),
    ]:
        result = bench.run("one", job, rate=rate, arrival="poisson", max_errors=10**9, **keys)
        codes = ", ".join(f"{n} {code}" for code, n in result["errors_by_code"].items())
        yield Row(
            f"Useful throughput at {OVERLOAD} times the best {best:.0f}/s, with {what}",
            f"{result['rps'] / best:.0%} ({codes or 'no errors'})",
            "80% or more",
            result["rps"] >= 0.8 * best,
        )
        after = bench.run(
            "one", job, rate=rate / OVERLOAD / 2, timeout="100ms", duration=f"{bench.seconds / 3}s"
        )
        yield Row(
            "The next second, at half of the best, with 100 ms deadlines",
            f"{after['errors']} errors in {after['requests']}",
            "none",
            after["requests"] > after["errors"] == 0,
        )

    # Inline tensors, of which each takes 4 MiB with its result.
    count, in_flight = (64, 8) if bench.rehearse else (2**19, OVERLOAD * MEMORY_MIB // 4)
    entry = {"op": "tanh", "shape": count}
    with bench.saturating("three", 100, 4):
        result = bench.run("one", entry, concurrency=in_flight, max_errors=10**9)
    peak = memory_mib(pid, "VmHWM") - idle_mib
    yield Row(
        f"Peak memory over the idle {idle_mib:.0f} MiB, with {OVERLOAD} times --memory sent",
        f"{peak:.0f} MiB ({result['errors']} of {result['requests']} calls refused)",
        f"under {MEMORY_MIB} + {OVERHEAD_MIB} MiB",
        peak < MEMORY_MIB + OVERHEAD_MIB,
    )


PARTS = {"shares": shares, "flood": flood, "overload": overload}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("parts", nargs="*", help=", ".join(PARTS))
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {min(unknown)}")

    flags = ("--device", options.device, "--memory", f"{MEMORY_MIB}MiB", "--max-queued", 128)
    missed = 0
    with SharedDaemon(TENANTS, *flags) as daemon:
        bench = Bench(daemon, options.device, options.rehearse)
        print(f"Sharing {options.device}, on a host with {os.cpu_count()} processors\n")
        print("| What | Measured | Target | Verdict |\n|---|---|---|---|")
        for part in options.parts or PARTS:
            for row in PARTS[part](bench):
                verdict = "rehearsal" if options.rehearse else "met" if row.met else "MISSED"
                missed += verdict == "MISSED"
                print(f"| {row.what} | {row.measured} | {row.target} | {verdict} |", flush=True)
    print("\nThis was a rehearsal." if options.rehearse else f"\n{missed} targets were missed.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
