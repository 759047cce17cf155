"""How the Python client finds, trusts and loses a daemon. Every peer is a mock on loopback."""

import contextlib
import functools
import pickle
import signal
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
import tensord
from harness.mock import Mock, Stall, make_certificate
from harness.proxy import proxy_to

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")


def ask(*address, **options):
    with tensord.connect(*address, **options) as td:
        return td.call("echo", [7], timeout=30).tolist()


def refusal(*address, **options):
    with pytest.raises(tensord.Error) as caught:
        ask(*address, **options)
    return caught.value


def test_an_argument_wins_over_the_environment_and_that_over_the_default(monkeypatch):
    with tensord.connect() as td:  # Makes no call, so nothing is dialled.
        assert td.address == "127.0.0.1:7411"
    with Mock() as first, Mock() as second:
        ask(first.address)
        monkeypatch.setenv("TENSORD_ADDR", first.address)
        monkeypatch.setenv("TENSORD_TOKEN", "from-file\n")
        ask()
        ask(second.address, token="given")
    tokens = [r.headers.get("authorization") for r in first.received + second.received]
    assert tokens == [None, "Bearer from-file", "Bearer given"]


@pytest.mark.parametrize(
    "address", ["gpubox", ":7411", "gpubox:0", "gpubox:65536", "::1:7411", "http://a:1", "unix:"]
)
def test_a_bad_address_is_named(address):
    with pytest.raises(tensord.Error, match=f"'{address}' is not HOST:PORT"):
        tensord.connect(address)


def test_bad_settings_name_their_cause(tmp_path):
    (tmp_path / "key.der").write_bytes(b"\x30\x82")
    for options, cause in [
        ({"ca": tmp_path / "absent.pem"}, "absent.pem: No such file"),
        ({"ca": tmp_path / "key.der"}, "key.der holds no PEM certificate"),
        ({"ca": b"-----BEGIN CERTIFICATE-----"}, "ca must be the path of a PEM file, not bytes"),
        ({"token": "secret\nx: y"}, "not printable"),
        ({"token": b"secret"}, "the token must be a string, not bytes"),
        ({"address": ("localhost", 7411)}, "is not a string"),
    ]:
        with pytest.raises(tensord.Error, match=cause) as caught:
            tensord.connect(**options)
        assert "secret" not in str(caught.value)


def test_a_socket_path_is_not_read_as_a_uri(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Mock(address="unix:plain"):
        (tmp_path / "a b%41?#é").symlink_to("plain")
        assert ask("unix:a b%41?#é") == [7]
        assert ask(f"unix:{tmp_path}/plain") == ask(f"unix://{tmp_path}/plain") == [7]


def test_a_proxy_does_not_capture_local_connections(tmp_path, monkeypatch):
    with (
        Mock() as tcp,
        Mock(address=f"unix:{tmp_path}/s") as unix,
        proxy_to(tcp, monkeypatch) as asked,
    ):
        for address in (tcp.address, f"localhost:{tcp.port}", unix.address):
            assert ask(address) == [7]
        assert asked == []
        assert ask("gpubox.test:7411", insecure=True) == [7]
        assert asked == ["gpubox.test:7411"]


def test_a_ca_turns_tls_on_for_local_addresses(identity, tmp_path, monkeypatch):
    with Mock(tls=identity) as tcp, Mock(address=f"unix:{tmp_path}/s", tls=identity) as unix:
        assert refusal(tcp.address).code == "UNAVAILABLE"
        assert ask(tcp.address, ca=identity[0]) == ask(unix.address, ca=identity[0]) == [7]
        monkeypatch.setenv("TENSORD_CA", str(identity[0]))
        assert ask(f"localhost:{tcp.port}") == [7]


def test_tls_never_falls_back_to_plain_text(identity, monkeypatch):
    with Mock() as plain, proxy_to(plain, monkeypatch):
        assert "gpubox.test:7411 over TLS" in str(refusal("gpubox.test:7411", token="t"))
        monkeypatch.setenv("TENSORD_CA", str(identity[0]))
        assert "over TLS" in str(refusal(plain.address, token="t"))
        assert not plain.received
        assert ask(plain.address, insecure=True) == [7]
        assert ask(plain.address, ca=identity[0], insecure=True) == [7]


def test_a_remote_daemon_needs_a_trusted_certificate_for_its_name(identity, tmp_path, monkeypatch):
    stranger, _ = make_certificate(tmp_path, "stranger")
    with Mock(tls=identity) as mock, proxy_to(mock, monkeypatch):
        assert refusal("gpubox.test:7411").code == "UNAVAILABLE"
        assert refusal("other.test:7411", ca=identity[0]).code == "UNAVAILABLE"
        monkeypatch.setenv("SSL_CERT_FILE", str(identity[0]))  # Stands for the system's roots.
        assert refusal("gpubox.test:7411", ca=stranger).code == "UNAVAILABLE"
        assert not mock.received
        assert ask("gpubox.test:7411") == [7]


def test_an_absent_daemon_fails_without_waiting_for_the_deadline(tmp_path):
    with socket.socket() as bound:  # Holds a port on which nothing listens.
        bound.bind(("127.0.0.1", 0))
        for address in (f"127.0.0.1:{bound.getsockname()[1]}", f"unix:{tmp_path}/absent"):
            error = refusal(address)
            assert (error.code, error.reason) == ("UNAVAILABLE", "UNAVAILABLE")
            assert f"cannot reach tensord at {address}:" in str(error)


def test_a_client_finds_a_daemon_that_starts_later(tmp_path):
    address = f"unix:{tmp_path}/s"
    with tensord.connect(address) as td:
        with pytest.raises(tensord.Error):
            td.status()
        with Mock(address=address) as mock:
            for _ in range(600):
                with contextlib.suppress(tensord.Error):
                    td.status()
                    break
                time.sleep(0.05)
    assert len(mock.received) == 1


def test_an_error_keeps_its_parts_through_pickle():
    def refuse(_message, context):
        context.set_trailing_metadata([("tensord-reason", "QUEUE_FULL")])
        context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "the queue is full: 100% é")

    with Mock(refuse) as mock:
        error = refusal(mock.address, retry=False)
    for each in (error, pickle.loads(pickle.dumps(error))):
        assert type(each) is tensord.Error
        assert (each.code, each.reason) == ("RESOURCE_EXHAUSTED", "QUEUE_FULL")
        assert str(each) == each.message == "the queue is full: 100% é"


@pytest.mark.parametrize("timeout", [0.05, 0, -1])
def test_timeout(timeout):
    with Mock(Stall()) as mock, tensord.connect(mock.address) as td:
        named = (functools.partial(each, "any") for each in (td.call, td.get, td.ref, td.rm))
        for method in (*named, functools.partial(td.put, 1), td.ls, td.ops, td.status):
            with pytest.raises(tensord.Error) as caught:
                method(timeout=timeout)
            assert (caught.value.code, caught.value.reason) == ("DEADLINE_EXCEEDED", "DEADLINE")
        assert timeout > 0 or not mock.received


def test_close_cancels_calls_in_flight_and_refuses_new_ones():
    stall = Stall()
    with Mock(stall) as mock, ThreadPoolExecutor(1) as pool:
        with tensord.connect(mock.address) as td:
            pending = pool.submit(td.status)
            assert stall.started.wait(30)
        assert pending.exception(30).code == "CANCELLED"
        with pytest.raises(tensord.Error, match="is closed"):
            td.status()
        td.close()


INTERRUPTED = """
import signal, sys, tensord
signal.signal(signal.SIGINT, signal.default_int_handler)
td = tensord.connect(sys.argv[1])
try:
    td.call("stall")
except KeyboardInterrupt:
    sys.stdin.readline()
    print(td.call("echo", [7]))
"""


def test_ctrl_c_cancels_the_call_and_leaves_the_client_usable():
    stall = Stall()
    with Mock() as mock:
        echo, mock.answer = mock.answer, stall
        command = [sys.executable, "-c", INTERRUPTED, mock.address]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
            try:
                assert stall.started.wait(30)
                child.send_signal(signal.SIGINT)
                assert stall.cancelled.wait(30)
                mock.answer = echo
                assert child.communicate(b"\n", 30)[0] == b"[7]\n"
            finally:
                child.kill()
