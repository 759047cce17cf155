"""libtensord: its C tests against real servers, and the manual's example against an install."""

import os
import re
import subprocess
import threading

import onnx
import pytest
from harness.daemon import BUILD, ROOT
from harness.mock import Mock, Stall, stock_messages
from harness.models import make_model, save_model, serve_models

MANUAL = (ROOT / "docs" / "c-client.md").read_text()


def run(*command, cwd=None, **env):
    options = {"cwd": cwd, "env": {**os.environ, **env}, "capture_output": True, "text": True}
    done = subprocess.run(command, timeout=300, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def block(language, index=0):
    return re.findall(rf"```{language}\n(.*?)```", MANUAL, re.S)[index]


def test_the_api(daemon):
    events = {"started": threading.Semaphore(0), "cancelled": threading.Semaphore(0)}

    def answer(message, context):
        op = stock_messages().CallRequest.FromString(message).op
        if op in events:
            assert events[op].acquire(timeout=30)
            return b""
        if op == "stall":
            context.add_callback(events["cancelled"].release)
            events["started"].release()
        return Stall()(message, context)

    with Mock(answer) as mock:
        run(BUILD / "testbin" / "api_test", daemon.address, mock.address)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """An install that has been moved since it was made."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def compiler(tmp_path):
    """Writes the example. Gives the build's compiler and sanitizers, which its library needs."""
    (tmp_path / "example.c").write_text(block("c"))
    cache = dict(re.findall(r"^(\w+):\w+=(.*)", (BUILD / "CMakeCache.txt").read_text(), re.M))
    sanitize = f" -fsanitize={cache['TD_SANITIZE']}" if cache["TD_SANITIZE"] else ""
    return f"{cache['CMAKE_C_COMPILER']} -std=c99 -pedantic -Wall -Wextra -Werror{sanitize}"


@pytest.fixture(scope="module")
def twice(tmp_path_factory):
    """A daemon with the model that the manual calls."""
    root, port = tmp_path_factory.mktemp("models"), ("float32", ["n"])
    node = onnx.helper.make_node("Add", ["x", "x"], ["y"])
    save_model(root, "twice", make_model([node], {"x": port}, {"y": port}))
    with serve_models(root) as daemon:
        yield daemon


@pytest.mark.parametrize("example", [0, 1, 2])
def test_the_examples_build_with_pkg_config(prefix, compiler, twice, tmp_path, example):
    (tmp_path / "example.c").write_text(block("c", example))
    (package,) = prefix.rglob("tensord.pc")
    script = re.sub(r"^cc ", f"{compiler} ", block("sh"), flags=re.M)
    env = {"PKG_CONFIG_PATH": package.parent, "LD_LIBRARY_PATH": package.parents[1]}
    output = run("sh", "-ec", script, cwd=tmp_path, TENSORD_ADDR=twice.address, **env)
    assert output == block("text")


def test_the_example_builds_with_find_package(prefix, compiler, daemon, tmp_path):
    (tmp_path / "CMakeLists.txt").write_text(block("cmake"))
    run("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=tmp_path, CC=compiler)
    run("cmake", "--build", "out", cwd=tmp_path)
    assert run(tmp_path / "out" / "example", TENSORD_ADDR=daemon.address) == block("text")


def test_the_installed_tensorctl_finds_its_library(prefix, daemon):
    assert run(prefix / "bin" / "tensorctl", "--addr", daemon.address, "run", "add", "1", "2") == (
        "i64 []\n3\n"
    )
    assert list(prefix.rglob("tensord/v1/compute.proto"))


def test_the_library_exports_its_header_and_nothing_else(prefix):
    header = (prefix / "include" / "tensord.h").read_text()
    declared = set(re.findall(r"^TENSORD_API [^(]*?(tensord_\w+)\(", header, re.M))
    symbols = run("nm", "--dynamic", "--defined-only", BUILD / "lib" / "libtensord.so")
    assert set(re.findall(r" [^A ] (\w+)", symbols)) == declared
