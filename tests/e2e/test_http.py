"""--http as a transport: who gets in, and what a bad or slow client can do to it."""

import json
import shutil
import signal
import socket
import ssl
import time
from contextlib import ExitStack, closing, suppress
from pathlib import Path

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon
from harness.mock import make_certificate
from harness.puppet import Puppet
from harness.stock import request, wait_until
from harness.tenants import SharedDaemon, new_token
from harness.web import HTTP, ask, connection_to, get, raw_socket

LIVE, READY = "/v2/health/live", "/v2/health/ready"
MAX_CONNECTIONS = 128


@pytest.fixture(scope="module")
def shared():
    with SharedDaemon({"ann": {}}, *HTTP) as daemon:
        yield daemon


@pytest.fixture(scope="module")
def unguarded():
    with Daemon(*HTTP) as daemon:
        yield daemon


def is_closed(sock):
    """Waits for the daemon to hang up."""
    with suppress(ConnectionError):
        while sock.recv(4096):
            pass
    return True


def assert_sleeps(daemon):
    """The HTTP thread neither runs nor wakes for a while."""
    tasks = Path(f"/proc/{daemon.process.pid}/task").iterdir()
    (task,) = (task for task in tasks if (task / "comm").read_text() == "td-http\n")

    def activity():
        status = (task / "status").read_text().splitlines()
        times = (task / "stat").read_text().split()[13:15]
        return [line for line in status if line.startswith(("State:", "voluntary_"))] + times

    def is_quiet():
        before = activity()
        time.sleep(0.3)
        return "sleeping" in before[0] and activity() == before

    wait_until(is_quiet, "the HTTP thread to sleep")


def test_without_the_flag_its_libraries_are_not_loaded(daemon, unguarded):
    assert "http=" not in daemon.ready_line
    for library in ("libmicrohttpd", "libgnutls"):
        assert library not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
        assert library in Path(f"/proc/{unguarded.process.pid}/maps").read_text()


def test_only_health_needs_no_token(shared):
    for path in (LIVE, READY):
        reply = get(shared, path, token="wrong")
        assert (reply.code, json.loads(reply.text)) == (200, {"live": True, "ready": True})
    wrong = new_token()
    for path in ("/metrics", "/nothing"):
        for token in (None, wrong):
            reply = get(shared, path, token)
            assert (reply.code, reply.headers["WWW-Authenticate"]) == (401, "Bearer")
            assert wrong not in reply.text
    assert get(shared, token=shared.tokens["ann"]).code == 200


@pytest.mark.parametrize(
    ("options", "code", "words"),
    [
        ({"path": "/%ff%22%0a<b>"}, 404, "there is nothing at '/\\xff"),
        ({"verb": "POST"}, 405, "/metrics takes no 'POST'"),
        ({"headers": {"Content-Length": "9" * 15}}, 413, "takes no body"),
        ({"headers": {"Transfer-Encoding": "chunked"}}, 413, "takes no body"),
    ],
)
def test_a_wrong_request_gets_json_that_names_the_cause(unguarded, options, code, words):
    reply = get(unguarded, **options)
    assert (reply.code, reply.headers["Content-Type"]) == (code, "application/json")
    assert words in json.loads(reply.text)["error"]
    assert f"request_id={reply.headers['Tensord-Request-Id']} " in unguarded.log()


def test_what_is_not_http_is_dropped(unguarded):
    for junk in (b"\x16\x03\x01\xff\r\n\r\n", b"GET / HTTP/1.1\r\nA: " + b"a" * 100_000):
        with raw_socket(unguarded) as sock:
            with suppress(ConnectionError):
                sock.sendall(junk)
            assert is_closed(sock)
    assert get(unguarded, verb="HEAD")[::2] == (200, "")


@pytest.mark.parametrize(
    ("headers", "code"),
    [
        ({"Origin": "https://page.example"}, 403),
        ({"origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Sec-Fetch-Site": "none"}, 200),
        ({"Host": "page.example:7412"}, 403),
        ({"Host": "page.example", "Authorization": "Bearer anything"}, 403),
        ({"Host": "127.0.0.1.page.example"}, 403),
        ({"Host": "localhost.page.example"}, 403),
        ({"Host": "a" * 1000}, 403),
        ({"Host": "LOCALHOST:9"}, 200),
        ({"Host": "[::1]:7412"}, 200),
        ({"Host": socket.gethostname()}, 200),
    ],
)
def test_web_pages_are_refused(unguarded, headers, code):
    reply = get(unguarded, headers=headers)
    assert reply.code == code
    assert ("tensord_serving" in reply.text) == (code == 200)


def test_a_token_vouches_for_a_host_but_not_for_a_page():
    with SharedDaemon({"ann": {}, "guest": {"anonymous": True}}, *HTTP) as daemon:
        token, named = daemon.tokens["ann"], {"Host": "gpubox.test"}
        assert get(daemon).code == get(daemon, token=token, headers=named).code == 200
        assert get(daemon, headers=named).code == 403
        for path in ("/metrics", LIVE):
            assert get(daemon, path, token, {"Origin": "https://page.example"}).code == 403


def test_a_revoked_token_stops_on_an_open_connection():
    with SharedDaemon({"ann": {}}, *HTTP) as daemon, closing(connection_to(daemon)) as link:
        old = daemon.tokens.pop("ann")
        assert ask(link, token=old).code == 200
        first = link.sock
        assert daemon.reload()
        assert ask(link, token=daemon.tokens["ann"]).code == 200
        assert link.sock is first
        assert ask(link, token=old).code == 401


def test_silent_connections_make_way_and_cost_no_time(shared):
    token = shared.tokens["ann"]
    with closing(connection_to(shared)) as scraper, ExitStack() as stack:
        assert ask(scraper, token=token).code == 200
        silent = [stack.enter_context(raw_socket(shared)) for _ in range(MAX_CONNECTIONS + 20)]
        assert get(shared, token=token).code == ask(scraper, token=token).code == 200
        assert all(map(is_closed, silent[:20]))
        assert_sleeps(shared)
    assert_sleeps(shared)


def test_silent_trickling_and_deaf_clients_time_out():
    with Daemon(*HTTP, "--client-timeout", "1s") as daemon, raw_socket(daemon) as silent:
        with raw_socket(daemon) as slow, pytest.raises(ConnectionError):
            for byte in b"GET /metrics HTTP/1.1\r\nA: " + b"a" * 600:
                slow.send(bytes([byte]))
                time.sleep(0.05)
        assert is_closed(silent)
        with raw_socket(daemon) as deaf, pytest.raises(ConnectionError):
            deaf.sendall(b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1_000_000)
        assert get(daemon).code == 200


def test_a_drain_is_live_but_not_ready(tmp_path):
    puppet = Puppet(tmp_path)
    with puppet.serving("--device", "cuda:0", "--http", "127.0.0.1:0") as (daemon, client):
        held = puppet.hold(client, request("sum", np.ones(2, "f4")))
        daemon.process.send_signal(signal.SIGTERM)
        wait_until(lambda: get(daemon, READY).code == 503, "the drain")
        assert get(daemon, LIVE)[::2] == (200, '{"live": true, "ready": false}\n')
        puppet.lift("hold")
        held.result()
        assert daemon.process.wait(30) == 0


def test_a_drain_delay_is_not_ready_but_serves():
    with Daemon("--device", "cpu", "--http", "127.0.0.1:0", "--drain-delay", "1h") as daemon:
        daemon.process.send_signal(signal.SIGTERM)
        wait_until(lambda: get(daemon, READY).code == 503, "the delay")
        with tensord.connect(daemon.address, retry=False) as td:
            assert float(td.put(np.ones(3)).sum()) == 3


def test_the_port_outlasts_a_gpu_fault(tmp_path):
    puppet = Puppet(tmp_path)
    with puppet.serving("--device", "cuda:0", "--http", "127.0.0.1:0") as (daemon, _):
        assert get(daemon, READY).code == 200
        puppet.cause_restart(daemon)
        assert get(daemon, READY).code == 200


def test_a_taken_address_stops_the_start(unguarded):
    with pytest.raises(RuntimeError, match=f"cannot listen on {unguarded.http}: Address already"):
        Daemon("--device", "cpu", "--http", unguarded.http)


def test_a_unix_socket_stays_plain_and_replaces_a_dead_one(tmp_path, identity):
    path = tmp_path / "web"
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    flags = ("--http", f"unix:{path}", "--tls-cert", identity[0], "--tls-key", identity[1])
    with Daemon("--device", "cpu", *flags), socket.socket(socket.AF_UNIX) as sock:
        sock.connect(str(path))
        sock.sendall(b"GET /metrics HTTP/1.0\r\nHost: proxy.example\r\n\r\n")
        assert b" 200 OK" in sock.recv(100)
    assert not path.exists()


def trusting(certificate, own=None):
    context = ssl.create_default_context(cafile=certificate)
    if own:
        context.load_cert_chain(*own)
    return context


def test_tls_reloads_without_dropping_a_connection(tmp_path):
    files, second = (make_certificate(tmp_path, name) for name in ("first", "second"))
    old, new = trusting(files[0]), trusting(second[0])
    config = {"tls": {"cert": files[0], "key": files[1]}}
    with (
        SharedDaemon({}, *HTTP, config=config) as daemon,
        closing(connection_to(daemon, old)) as link,
        raw_socket(daemon) as half_shaken,
    ):
        half_shaken.send(b"\x16\x03\x01")
        assert ask(link, headers={"Host": "gpubox.test"}).code == 200
        assert_sleeps(daemon)
        with pytest.raises(OSError):
            get(daemon)
        shutil.copy(second[0], files[0])
        assert not daemon.reload()
        assert get(daemon, tls=old).code == 200
        shutil.copy(second[1], files[1])
        assert daemon.reload()
        assert get(daemon, tls=new).code == 200
        assert ask(link).headers["Connection"] == "close"
        with pytest.raises(ssl.SSLCertVerificationError):
            get(daemon, tls=old)


def test_a_stalled_handshake_holds_up_no_large_or_pipelined_reply(identity):
    tenants = {f"team{i}": {"admin": True} for i in range(1000)}
    config = {"tls": {"cert": identity[0], "key": identity[1]}}
    with (
        SharedDaemon(tenants, *HTTP, config=config) as daemon,
        raw_socket(daemon) as half_shaken,
        trusting(identity[0]).wrap_socket(raw_socket(daemon), server_hostname="localhost") as sock,
    ):
        half_shaken.send(b"\x16\x03\x01")
        last = f"Authorization: Bearer {daemon.tokens['team0']}\r\nConnection: close\r\n"
        requests = [(LIVE, "")] * 200 + [("/metrics", last + f"Padding: {'a' * 12000}\r\n")]
        heads = (f"GET {path} HTTP/1.1\r\nHost: a\r\n{more}\r\n" for path, more in requests)
        sock.sendall("".join(heads).encode())
        with sock.makefile("rb") as stream:
            replies = stream.read().decode()
        assert replies.count("HTTP/1.1 200 OK") == len(requests)
        assert replies.count("tensord_resident_bytes{") == len(tenants)
        assert_sleeps(daemon)


def test_mutual_tls_admits_only_the_current_ca(tmp_path, identity):
    first, second = (make_certificate(tmp_path, name) for name in ("first", "second"))
    tls = {"cert": identity[0], "key": identity[1], "client_ca": first[0]}
    with SharedDaemon({}, *HTTP, config={"tls": tls}) as daemon:
        for admitted, refused in ((first, second), (second, first)):
            tls["client_ca"] = admitted[0]
            assert daemon.reload()
            assert get(daemon, tls=trusting(identity[0], admitted)).code == 200
            for own in (refused, None):
                with pytest.raises(OSError):
                    get(daemon, LIVE, tls=trusting(identity[0], own))
