"""Runs NVIDIA's perf_analyzer, which perf_analyzer.sh installs."""

import csv
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PROGRAM = shutil.which(
    "perf_analyzer", path=f"{os.environ['PATH']}{os.pathsep}{Path(sys.executable).parent}"
)


def analyze(protocol, address, model, *flags, window_ms=250):
    """Measures three windows, however they differ. Gives the numbers of its report, by column."""
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.csv"
        command = [PROGRAM, "-i", protocol, "-u", address, "-m", model, "-f", report]
        command += ["--measurement-interval", window_ms, "--stability-percentage", 999, *flags]
        env = {name: x for name, x in os.environ.items() if not name.lower().endswith("_proxy")}
        done = subprocess.run(
            list(map(str, command)),
            capture_output=True,
            text=True,
            timeout=60 + window_ms / 50,
            env=env,
        )
        if "use a larger time window" in done.stdout + done.stderr and window_ms < 4000:
            print(f"{model} at {address} finished nothing in {window_ms} ms", file=sys.stderr)
            return analyze(protocol, address, model, *flags, window_ms=3 * window_ms)
        if done.returncode or not report.exists():
            raise RuntimeError(f"perf_analyzer failed:\n{done.stdout}{done.stderr}")
        (row,) = csv.DictReader(report.read_text().splitlines())
    return {name: float(value) for name, value in row.items() if name and value}
