"""Runs compilers and other tools."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from harness.daemon import BUILD


def attempt(
    *command: object, feed: str = "", cwd: Path | None = None, env: dict[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    # Not a skip, with which a break would pass on a machine that lacks a tool.
    assert shutil.which(str(command[0])), f"the guard needs {command[0]}; tests/run.sh provides it"
    return subprocess.run(
        [str(word) for word in command],
        input=feed,
        cwd=cwd,
        env={**os.environ, **(env or {})},
        capture_output=True,
        text=True,
        errors="replace",
        timeout=120,
    )


def run(
    *command: object, feed: str = "", cwd: Path | None = None, env: dict[str, str] | None = None
) -> str:
    """Gives the output of a command that must succeed."""
    done = attempt(*command, feed=feed, cwd=cwd, env=env)
    assert done.returncode == 0, f"{' '.join(done.args)} failed:\n{done.stdout}{done.stderr}"
    return done.stdout


def compile_c(*arguments: object) -> None:
    """With the build's compiler and sanitizers, which its library needs."""
    cache = dict(re.findall(r"^(\w+):\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M))
    sanitize = [f"-fsanitize={cache['TD_SANITIZE']}"] if cache["TD_SANITIZE"] else []
    strict = ["-Wall", "-Werror", "-Wno-deprecated-declarations"]
    run(cache["CMAKE_C_COMPILER"], "-std=c99", *strict, *sanitize, *arguments)
