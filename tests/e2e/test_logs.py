"""The log: its two forms, request ids, and what clients cannot do to it."""

import json
import os
import pty
import re
import select
import socket
import subprocess
import time
from contextlib import closing, suppress
from types import SimpleNamespace

import numpy as np
import pytest
from harness.daemon import TENSORD, Daemon
from harness.stock import Client, refusal, request, wait_until
from harness.tenants import SharedDaemon, new_token
from harness.web import HTTP, Metrics, ask, connection_to, get

X = np.ones(2, "f4")
JSON = ("--log-format", "json")
BURST = 20


def events(daemon):
    return [json.loads(line) for line in daemon.log().splitlines()]


def id_of_failure(client, metadata, op="nope"):
    error = client.start(request(op, X), metadata=metadata).exception(60)
    return dict(error.trailing_metadata())["tensord-request-id"]


def test_a_failure_is_found_by_its_id():
    with SharedDaemon({"ann": {}}, *HTTP, *JSON) as daemon, Client(daemon.address) as client:
        ann = daemon.metadata("ann")
        offered = ['job "41" \\', "x" * 64, "x" * 65, ""]
        ids = [id_of_failure(client, (*ann, ("x-request-id", each))) for each in offered]
        ids.append(id_of_failure(client, ann))
        ids.append(get(daemon, headers={"X-Request-Id": b"\xff"}).headers["Tensord-Request-Id"])
        assert ids[:2] == offered[:2]
        assert all(re.fullmatch("[0-9a-f]{16}", each) for each in ids[2:])
        client.send(request("sum", X), metadata=ann)
        logged = {event["request_id"]: event for event in events(daemon) if "request_id" in event}
        assert list(logged) == ids
        expected = {"tenant": "ann", "method": "tensord.v1.Compute/Call", "reason": "UNKNOWN_OP"}
        assert expected.items() <= logged[ids[0]].items()
        assert logged[ids[0]]["seconds"] > 0
        assert "tenant" not in logged[ids[-1]]


@pytest.mark.parametrize("form", ["text", "json"])
def test_no_token_is_logged_wherever_a_client_puts_it(form):
    flags = ("--log-level", "debug", "--log-format", form)
    with SharedDaemon({"ann": {}}, *HTTP, *flags) as daemon, Client(daemon.address) as client:
        ann, token, wrong = daemon.metadata("ann"), daemon.tokens["ann"], new_token()
        id_of_failure(client, (*ann, ("x-request-id", token)), op=token)
        id_of_failure(client, (("authorization", f"Bearer {wrong}"),))
        id_of_failure(client, (("authorization", wrong),))
        refusal(client.method(f"/{token}/x").future(b"", metadata=ann))
        get(daemon, f"/{token}?token={token}", token)
        get(daemon, token=wrong, headers={"Origin": wrong})
        client.send(request("sum", X), metadata=ann)
        log = daemon.log()
        assert log.count("request_id") == 7
        assert token[4:16] not in log
        assert wrong[4:16] not in log


def test_json_stays_valid_whatever_bytes_come():
    with Daemon(*HTTP, *JSON, "--log-level", "debug") as daemon, Client(daemon.address) as client:
        for first in range(1, 256, 16):
            path = "".join(f"%{byte:02x}" for byte in range(first, min(first + 16, 256)))
            assert get(daemon, "/" + path).code == 404
        id_of_failure(client, (), op='\u2028"}\n{"level":"error"\x1b' * 1000)
        assert sum(event.get("code") == "NOT_FOUND" for event in events(daemon)) == 17


def test_strangers_neither_flood_the_log_nor_drown_a_tenant():
    tenants = {"ann": {"admin": True}}
    with SharedDaemon(tenants, *HTTP, *JSON) as daemon, Client(daemon.address) as client:
        began = time.monotonic()
        for _ in range(300):
            id_of_failure(client, ())
        own = id_of_failure(client, daemon.metadata("ann"))
        refused = [event for event in events(daemon) if event.get("reason") == "BAD_TOKEN"]
        assert BURST <= len(refused) <= BURST + time.monotonic() - began + 1
        assert own in daemon.log()
        metrics = Metrics(daemon, daemon.tokens["ann"])
        assert metrics("tensord_request_errors_total", reason="BAD_TOKEN") == 300
        assert metrics("tensord_log_lines_dropped_total", cause="rate") == 300 - len(refused)
        wait_until(lambda: id_of_failure(client, ()) and '"skipped":' in daemon.log(), "the count")


def test_failed_handshakes_keep_to_the_form_and_the_budget(identity):
    tls = ("--tls-cert", identity[0], "--tls-key", identity[1])
    with Daemon("--device", "cpu", *JSON, *tls) as daemon:
        host, port = daemon.address.split(":")
        began, before = time.monotonic(), len(events(daemon))
        for _ in range(3 * BURST):
            with socket.create_connection((host, port), 30) as sock, suppress(ConnectionError):
                sock.sendall(b"this is not a handshake\n")
                while sock.recv(100):
                    pass
        assert len(events(daemon)) - before <= BURST + time.monotonic() - began + 1


def socket_pair():
    return [end.detach() for end in socket.socketpair()]


@pytest.mark.parametrize("make", [os.pipe, pty.openpty, socket_pair])
def test_a_log_that_nobody_reads_holds_nothing_up(make):
    reader, writer = make()
    command = [TENSORD, "--listen", "127.0.0.1:0", *HTTP, *JSON, "--log-level", "debug"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=writer, text=True) as process:
        try:
            daemon = SimpleNamespace(http=re.search(r"http=(\S+)", process.stdout.readline())[1])
            with closing(connection_to(daemon)) as link:

                def has_lost_lines():
                    assert all(ask(link, "/v2/health/live").code == 200 for _ in range(200))
                    return Metrics(daemon)("tensord_log_lines_dropped_total", cause="unread")

                wait_until(has_lost_lines, "the log to fill")
            log = bytearray()

            def has_told():
                while select.select([reader], [], [], 0)[0]:
                    log.extend(os.read(reader, 1 << 16))
                get(daemon, "/v2/health/live")
                return b"lines were lost" in log

            wait_until(has_told, "word of the loss")
            assert all(json.loads(line)["message"] for line in log.split(b"\n")[:-1])
        finally:
            process.terminate()
    os.close(reader)
    os.close(writer)
    assert process.returncode == 0
