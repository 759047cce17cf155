"""Follows the pages of the manual."""

import os
import re
import signal
import subprocess
from contextlib import suppress

from harness.daemon import ROOT


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)


def run_script(script, folder, env, seconds):
    """Gives what it printed, which it can itself read in the file `out`. No process outlives it."""
    with (folder / "out").open("a") as out:
        shell = subprocess.Popen(
            ["bash", "-c", script],
            cwd=folder,
            env={**os.environ, **env},
            stdout=out,
            stderr=out,
            start_new_session=True,
        )
    try:
        shell.wait(seconds)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (folder / "out").read_text()
    assert shell.returncode == 0, printed
    return printed
