"""The short form of the soak."""

import subprocess
import sys
from pathlib import Path

from fault.soak import Figures, complaints


def test_a_short_soak_leaves_the_daemon_as_it_was():
    command = [sys.executable, Path(__file__).with_name("soak.py"), "--minutes", "0.1"]
    command += ["--rounds", "2", "--share", "0"]
    soak = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert soak.returncode == 0, soak.stdout + soak.stderr
    assert "killed client" in soak.stdout and "reload" in soak.stdout


def test_growth_fails_a_soak():
    first = Figures(requests=100, mib=30, threads=40, descriptors=20)
    assert not complaints(first, first._replace(requests=900, mib=31), memory=True)
    assert complaints(first, Figures(900, 40, 50, 21), memory=True) == [
        "threads grew from 40 to 50",
        "descriptors grew from 20 to 21",
        "mib grew from 30 to 40",
    ]
