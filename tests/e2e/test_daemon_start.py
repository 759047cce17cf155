"""Flags, listeners, and the starts that are refused."""

import re
import resource
import select
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest
from harness.daemon import ROOT, TENSORD, Daemon
from harness.stock import Client, wait_until


def failed_start(*flags):
    """The exit status and stderr."""
    done = subprocess.run(
        [TENSORD, "--device", "cpu", *map(str, flags)], capture_output=True, text=True, timeout=60
    )
    assert done.stdout == ""
    assert "Sanitizer" not in done.stderr
    return done.returncode, done.stderr


def assert_cannot_listen(address, cause, *flags):
    status, log = failed_start(*flags, "--listen", address)
    assert status == 1
    assert f"cannot listen on {address}: " in log
    assert cause in log


def assert_serves(address):
    with Client(address) as client:
        client.assert_settled()


def test_the_ready_line_is_all_of_stdout_and_every_listener_serves(tmp_path):
    path = tmp_path / "a%41.sock"
    flags = ("--listen", "127.0.0.1:0", "--listen", f"unix:{path}", "--listen=127.0.0.1:0")
    with Daemon(*flags, "--device", "cpu", "--log-level", "error") as daemon:
        tcp = r"127\.0\.0\.1:[1-9]\d*"
        expected = f"ready grpc={tcp},unix:{re.escape(str(path))},{tcp} devices=cpu\n"
        assert re.fullmatch(expected, daemon.ready_line)
        assert path.is_socket()
        for address in daemon.addresses:
            assert_serves(address.replace("%", "%25"))
        assert daemon.stop() == 0
        assert daemon.process.stdout.read() == daemon.log() == ""
    assert not list(tmp_path.iterdir())


def test_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        pytest.skip("there is no IPv6 loopback")
    with Daemon("--listen", "[::1]:0", "--device", "cpu") as daemon:
        assert daemon.address.startswith("[::1]:")
        assert_serves(daemon.address)


def test_a_port_in_use_is_refused_under_any_name(tmp_path):
    with Daemon("--listen", "localhost:0", "--device", "cpu") as first:
        port = first.address.removeprefix("localhost:")
        for host in ("127.0.0.1", "localhost"):
            assert_cannot_listen(f"{host}:{port}", "in use", "--listen", f"unix:{tmp_path}/s")
        assert not list(tmp_path.iterdir())
        assert_serves(f"127.0.0.1:{port}")


def test_a_live_daemons_socket_is_refused_and_a_killed_ones_is_taken_over(tmp_path):
    address = f"unix:{tmp_path}/s"
    flags = ("--listen", address, "--device", "cpu")
    with pytest.raises(RuntimeError, match="status -9"), Daemon(*flags) as first:
        assert_cannot_listen(address, "in use")
        assert_serves(address)
        first.process.kill()
        first.process.wait()
    assert (tmp_path / "s").is_socket()
    with Daemon(*flags):
        assert_serves(address)


@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_another_programs_socket_is_refused(tmp_path, kind):
    path = tmp_path / "s"
    with socket.socket(socket.AF_UNIX, kind) as other:
        other.bind(str(path))
        if kind == socket.SOCK_STREAM:
            other.listen()
        inode = path.stat().st_ino
        assert_cannot_listen(f"unix:{path}", "in use")
        assert path.stat().st_ino == inode


def test_a_file_is_never_replaced(tmp_path):
    path = tmp_path / "notes"
    path.write_text("keep")
    assert_cannot_listen(f"unix:{path}", "is not a socket")
    assert path.read_text() == "keep"
    assert_cannot_listen(f"unix:{tmp_path}/absent/s", "No such file or directory")


def test_other_hosts_are_kept_out_unless_insecure():
    # The test holds the port, so a start that passes the check fails at bind and exposes nothing.
    with socket.create_server(("127.0.0.1", 0)) as holder:
        port = holder.getsockname()[1]
        assert_cannot_listen(f"0.0.0.0:{port}", "--insecure")
        assert_cannot_listen(f"[::]:{port}", "--insecure")
        assert_cannot_listen(f"0.0.0.0:{port}", "in use", "--insecure")


@pytest.mark.parametrize("family", [socket.AF_INET, socket.AF_UNIX])
def test_a_listener_outlives_a_lack_of_descriptors(tmp_path, family):
    def is_turned_away(connection):
        assert select.select([connection], [], [], 30)[0], "it was neither greeted nor closed"
        return not connection.recv(1)

    flags = ("--device", "cpu", "--listen", "127.0.0.1:0", "--listen", f"unix:{tmp_path}/s")
    with Daemon(*flags) as daemon, Client(daemon.address) as early:
        early.assert_settled()
        descriptors = Path(f"/proc/{daemon.process.pid}/fd")
        before = len(list(descriptors.iterdir()))
        resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (before + 20,) * 2)
        tcp = ("127.0.0.1", int(daemon.address.split(":")[1]))
        with ExitStack() as stack:
            crowd = [stack.enter_context(socket.socket(family)) for _ in range(40)]
            for connection in crowd:
                connection.connect(tcp if family == socket.AF_INET else f"{tmp_path}/s")
            assert 0 < sum(map(is_turned_away, crowd)) < len(crowd)
            early.assert_settled()
        wait_until(lambda: len(list(descriptors.iterdir())) <= before, "the connections to close")
        for address in daemon.addresses:
            assert_serves(address)
        assert daemon.log().count("turning connections away") == 1


def test_wrong_usage():
    assert failed_start("--memroy", "1G") == (
        2,
        "tensord: unknown option '--memroy'; did you mean --memory?\nTry 'tensord --help'.\n",
    )
    status, log = failed_start("--listen", "127.0.0.1:0", "--max-isa", "sse9")
    assert status == 2
    assert "'sse9'" in log


def test_help_and_the_manual_have_the_same_flags():
    flags = re.findall(r"^  (--[a-z-]+)", subprocess.check_output([TENSORD, "-h"], text=True), re.M)
    assert "--listen" in flags
    assert flags == re.findall(r"^\| `(--[a-z-]+)", (ROOT / "docs/daemon.md").read_text(), re.M)
