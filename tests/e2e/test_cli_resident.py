"""Named tensors from the command line, and transfers that are too large for one message."""

import contextlib
import io
import re
import resource
import signal
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from harness.daemon import Daemon
from harness.puppet import Puppet
from harness.stock import wait_until
from harness.tensorctl import Tensorctl, assert_same, on_a_terminal

MIB = 1 << 20
# More than travels in a call, and no whole number of chunks.
LARGE = np.arange(4_300_007, dtype=np.int32)


@pytest.fixture(scope="module")
def strict():
    with Daemon("--device", "cpu", "--max-message", "1M") as daemon:
        yield daemon


def use(ctl):
    (cpu,) = ctl.json("status")["devices"]
    return cpu["resident_tensors"], cpu["memory_used"]


def names(ctl, *prefix):
    return [tensor["name"] for tensor in ctl.json("ls", *prefix)["tensors"]]


@pytest.fixture
def ctl(strict, tmp_path):
    """Also sees that the test leaves nothing in the daemon but names."""
    ctl = Tensorctl(strict.address, tmp_path)
    yield ctl
    if left := names(ctl):
        ctl("rm", *(f"@{name}" for name in left))
    wait_until(lambda: use(ctl) == (0, 0), "the memory")


def npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def fetch(ctl, name):
    return np.load(io.BytesIO(ctl.finish(ctl.start("get", name, "-o", "-"))[0]))


def test_the_life_of_a_name(ctl):
    assert ctl("ls") == ""
    assert ctl("put", "w", "f32:[[1,2,3]]") == "f32 [1,3] kept on cpu as @w\n"
    half = {"name": "half", "dtype": "f64", "shape": [], "device": "cpu", "bytes": 8}
    half |= {"durable": False, "shared": False}
    assert ctl.json("put", "@half", "0.5", "--device", "cpu") == half
    assert ctl.json("ls", "ha") == {"tensors": [half]}
    assert ctl("get", "w") == "f32 [1,3]\n[[1. 2. 3.]]\n"
    assert ctl.json("run", "mul", "@w", "@half")["values"] == [0.5, 1, 1.5]

    assert ctl("put", "old", "@w") == "f32 [1,3] kept on cpu as @old\n"
    assert ctl("eval", "x + x", "x=@w", "--keep", "w") == "f32 [1,3] kept on cpu as @w\n"
    assert ctl.json("run", "sum", "@w", "--keep", "total")["shape"] == []
    ctl("run", "relu", "@w", "--keep", "never", "--dry-run")
    assert ctl.json("get", "@total") == {"dtype": "f32", "shape": [], "values": [12]}
    assert ctl.json("get", "old")["values"] == [1, 2, 3]

    status = ctl("status")
    assert "\n  tensors 4 resident in " in status and "\nsessions  0\n" in status

    assert "'absent'" in ctl.fails("rm", "w", "absent")
    assert names(ctl) == ["half", "old", "total", "w"]
    assert ctl.json("rm", "w", "@old") == {"removed": ["w", "old"]}
    assert ctl("rm", "-f", "w", "total") == ""
    assert names(ctl) == ["half"]
    assert "NOT_FOUND (UNKNOWN_TENSOR)" in ctl.fails("get", "w", "-o", "w.npy")
    assert not list(ctl.folder.iterdir())


def test_names_stay_text(ctl):
    odd = ["a=b", "enc:0.npy", "@twice", 'größe "1" %s', "left\N{RIGHT-TO-LEFT OVERRIDE}right"]
    for number, name in enumerate(odd):
        assert ctl.json("put", f"@{name}", f"[{number}]")["name"] == name
    assert sorted(names(ctl)) == sorted(odd)
    assert ctl.json("run", "add", "@a=b", "@enc:0.npy")["values"] == [1]
    assert ctl.json("eval", "x + y", "x=@a=b", "y=@@twice")["values"] == [2]
    listing = ctl("ls")
    assert 'größe "1" %s' in listing and "left\\xe2\\x80\\xaeright" in listing
    for bad in ("a/b", "clear\x1b[2J", "x" * 256):
        err = ctl.fails("put", bad, "[1]")
        assert "INVALID_ARGUMENT" in err and "\x1b" not in err


def test_moving_between_devices(tmp_path):
    with Puppet(tmp_path).serving("--device", "cpu", "--device", "cuda:0") as (daemon, _):
        ctl = Tensorctl(daemon.address, tmp_path)
        ctl("put", "w", "f32:[1,2]", "--device", "cpu")
        assert ctl("move", "w", "cuda:0") == "f32 [2] kept on cuda:0 as @w\n"
        assert ctl.json("put", "copy", "@w", "--device", "cpu")["device"] == "cpu"
        assert "cuda:7" in ctl.fails("move", "w", "cuda:7")
        assert [t["device"] for t in ctl.json("ls")["tensors"]] == ["cpu", "cuda:0"]
        assert ctl.json("get", "w")["values"] == ctl.json("get", "copy")["values"] == [1, 2]


GRID = np.arange(700 * 499, dtype=np.float64).reshape(700, 499)


def deflated(array):
    stream = io.BytesIO()
    np.savez_compressed(stream, w=array)
    return stream.getvalue()


FILES = {
    "big-endian": ("", lambda: npy(GRID.astype(">f8"))),
    "fortran": ("", lambda: npy(np.asfortranarray(GRID))),
    "npz": (":w", lambda: deflated(GRID)),
    "safetensors": (":w", lambda: safetensors.numpy.save({"a": -GRID, "w": GRID, "z": -GRID})),
}


@pytest.mark.parametrize("kind", FILES)
def test_every_format_goes_up_in_chunks(ctl, kind):
    key, make = FILES[kind]
    content = make()
    (ctl.folder / "in").write_bytes(content)
    ctl("put", "file", f"in{key}")
    ctl("put", "pipe", f"-{key}", feed=content)
    assert_same(fetch(ctl, "file"), GRID)
    assert_same(fetch(ctl, "pipe"), GRID)


@pytest.mark.parametrize("array", [GRID, GRID.reshape(7, 2, 50, 499), np.zeros((0, 2))])
def test_a_fetched_tensor_prints_and_saves(ctl, array):
    ctl("put", "w", "-", feed=npy(array))
    assert ctl("get", "w").split("\n", 1)[1] == f"{array}\n"
    ctl("get", "w", "-o", "w.safetensors:key")
    assert (ctl.folder / "w.safetensors").read_bytes() == safetensors.numpy.save({"key": array})


def test_calls_switch_to_chunks_by_themselves(ctl):
    np.save(ctl.folder / "large.npy", LARGE)
    np.save(ctl.folder / "grid.npy", GRID)
    ctl("run", "add", "large.npy", "1", "-o", "large.npy")
    assert_same(np.load(ctl.folder / "large.npy"), LARGE + 1)
    assert ctl.json("run", "sum", "grid.npy", "[0]")["values"] == GRID.sum(0).tolist()
    words = ["eval", "broadcast_to(x, shape=(100000, 2)) + 1", "x=[1,2]"]
    assert ctl.json(*words)["values"] == [2, 3] * 100000
    assert ctl.json("run", "relu", "large.npy", "--dry-run")["shape"] == [LARGE.size]
    ctl("eval", "x[:499] * y", "x=large.npy", "y=grid.npy", "--keep", "both")
    assert_same(fetch(ctl, "both"), (LARGE[:499] + 1) * GRID)
    assert use(ctl)[0] == 1


def test_no_whole_copy_is_held(ctl):
    # ASan would keep what has been freed.
    ctl.env["ASAN_OPTIONS"] += ":quarantine_size_mb=1"

    def peak(*words):
        with ctl.start(*words) as process:
            seen = 0
            while process.poll() is None:
                with (
                    contextlib.suppress(OSError, TypeError),
                    open(f"/proc/{process.pid}/status") as f,
                ):
                    seen = int(re.search(r"VmHWM:\s+(\d+)", f.read())[1]) << 10
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(0.005)
            assert process.returncode == 0, process.stderr.read()
        return seen

    size = 160 * MIB
    np.lib.format.open_memmap(ctl.folder / "in.npy", "w+", np.uint8, (size,))
    np.save(ctl.folder / "small.npy", GRID)
    limit = peak("put", "small", "small.npy") + size // 2
    assert 0 < peak("put", "w", "in.npy") < limit
    assert 0 < peak("get", "w", "-o", "/dev/null") < limit
    assert 0 < peak("get", "w") < limit
    assert 0 < peak("run", "relu", "in.npy", "-o", "/dev/null") < limit


def damaged_npz():
    stream = io.BytesIO()
    np.savez(stream, w=GRID)
    content = bytearray(stream.getvalue())
    content[len(content) // 2] ^= 1
    return bytes(content)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: npy(GRID)[:-1], "it is cut off"),
        (lambda: npy(GRID) + b"\n", "more bytes follow"),
        (damaged_npz, "CRC"),
    ],
)
def test_a_file_that_turns_out_bad_replaces_nothing(ctl, make, cause):
    ctl("put", "w", "[1]")
    err = ctl.fails("put", "w", "-", feed=make())
    assert err.startswith("tensorctl: /dev/stdin: ") and cause in err
    assert ctl.json("get", "w")["values"] == [1]


def test_a_job_that_cannot_succeed_is_refused_before_its_upload(ctl):
    header = npy(LARGE)[:1024]
    assert "sigmoid" in ctl.fails("run", "sigmod", "-", feed=header)
    assert "no bf16" in ctl.fails("run", "cast", "-", "dtype=bf16", "-o", "x.npy", feed=header)
    assert "No such file" in ctl.fails("run", "relu", "-", "-o", "absent/x.npy", feed=header)
    assert "cut off" in ctl.fails("run", "relu", "-", "-o", "x.npy", feed=header)
    assert not list(ctl.folder.iterdir())


def test_a_full_disk_leaves_the_old_file(ctl):
    (ctl.folder / "out.npy").write_bytes(b"precious")
    process = ctl.start("run", "relu", "-", "-o", "out.npy")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (2 * MIB, 2 * MIB))
    _, err = ctl.finish(process, status=1, feed=npy(GRID))
    assert "out.npy: cannot write it: File too large" in err
    assert [path.read_bytes() for path in ctl.folder.iterdir()] == [b"precious"]


def stop(process, number):
    with process:
        process.send_signal(number)
        assert process.wait(60) == -number
        assert process.stderr.read() == b""


@pytest.mark.parametrize(
    ("words", "number"),
    [
        ("put w -", signal.SIGKILL),
        ("run add grid.npy - -o out.npy", signal.SIGINT),
        ("eval a+b a=grid.npy b=- --keep w", signal.SIGTERM),
    ],
)
def test_an_interrupted_upload_leaves_nothing(ctl, words, number):
    np.save(ctl.folder / "grid.npy", GRID)
    process = ctl.start(*words.split())
    process.stdin.write(npy(np.zeros((8, *GRID.shape)))[: 8 * MIB])
    process.stdin.flush()
    wait_until(lambda: use(ctl)[1] > 0, "the upload")
    assert use(ctl)[0] == ("grid" in words)
    stop(process, number)
    wait_until(lambda: use(ctl) == (0, 0), "the memory")
    assert [path.name for path in ctl.folder.iterdir()] == ["grid.npy"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGPIPE])
def test_an_interrupted_download_leaves_nothing(ctl, number):
    np.save(ctl.folder / "grid.npy", GRID)
    process = ctl.start("run", "relu", "grid.npy", "-o", "-")
    assert process.stdout.read(6) == b"\x93NUMPY" and use(ctl)[0] == 2
    if number == signal.SIGPIPE:
        process.stdout.close()
        process.wait(60)
    stop(process, number)
    assert use(ctl)[0] == 0


@pytest.mark.parametrize("columns", [80, 30])
def test_a_terminal_gets_a_progress_bar_that_is_then_erased(ctl, columns):
    np.save(ctl.folder / "grid.npy", GRID)
    for label, words in [("sending", "put w grid.npy"), ("fetching", "get w -o w.npy")]:
        first, *frames, blank, last = on_a_terminal(ctl, *words.split(), columns=columns).split(
            "\r"
        )
        assert (first, blank, last) == ("", " " * (columns - 1), "")
        assert {len(frame) for frame in frames} == {columns - 1}
        shares = [int(re.match(rf"{label} +(\d+)% ", frame)[1]) for frame in frames]
        assert shares == sorted(shares) and (shares[0], shares[-1]) == (0, 100)
        assert "of 2.7 MiB" in frames[-1] and ("#]" in frames[-1]) == (columns == 80)
        assert ctl.finish(ctl.start(*words.split()))[1] == ""


def test_an_error_takes_the_place_of_the_bar(ctl):
    shown = on_a_terminal(ctl, "put", "w", "-", feed=npy(GRID)[:-1], status=1)
    assert re.search(r"% .*\r +\rtensorctl: /dev/stdin: it is cut off[^\r]*\n$", shown)
    assert "100%" not in shown
