"""The limits on messages and on memory, and what the process really holds."""

import socket
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
from harness.daemon import Daemon
from harness.marks import plain_build_only
from harness.resident import User
from harness.stock import CALL, MIB, Client, array_of, process_mib, refusal, request, wait_until

TOO_LARGE = ("RESOURCE_EXHAUSTED", "TOO_LARGE")
OUT_OF_MEMORY = ("RESOURCE_EXHAUSTED", "OUT_OF_MEMORY")


@contextmanager
def serving(*flags):
    with Daemon("--device", "cpu", *flags) as daemon, Client(daemon.address) as client:
        yield daemon.process.pid, client
        client.assert_settled()


@contextmanager
def stalled_upload(client, declared):
    """A call that has sent its headers and nothing more."""
    over = threading.Event()
    future = client.channel.stream_unary(CALL).future(
        iter(over.wait, True), timeout=60, metadata=[("tensord-bytes", str(declared))]
    )
    try:
        yield future
    finally:
        future.cancel()
        over.set()


def ones(count):
    return np.ones(count, "u1")


def test_the_message_limit_is_exact():
    overhead = len(request("max", ones(MIB))) - MIB
    with serving("--max-message", "1M") as (_, client):
        assert client.call("max", ones(MIB - overhead)) == 1
        *why, message = refusal(client.start(request("max", ones(MIB - overhead + 1))))
        assert tuple(why) == TOO_LARGE
        assert "(1048577 bytes)" in message
        assert "1 MiB (--max-message)" in message


def test_a_reply_over_the_limit_is_refused_before_it_is_computed():
    with serving("--max-message", "1M") as (_, client):
        assert client.call("add", ones((1023, 1)), ones(1024)).shape == (1023, 1024)
        *why, message = refusal(client.start(request("add", ones((1024, 1)), ones(1024))))
        assert tuple(why) == TOO_LARGE
        assert "u8[1024,1024] has 1 MiB" in message
        assert client.device().completed == 1


@pytest.mark.parametrize(("declared", "flag"), [(1 << 30, "--max-message"), (9 * MIB, "--memory")])
def test_a_declared_length_is_refused_unread(declared, flag):
    with serving("--memory", "8M") as (_, client), stalled_upload(client, declared) as future:
        *why, message = refusal(future)
        assert tuple(why) == TOO_LARGE
        assert flag in message


def test_a_false_declared_length_gets_past_no_limit():
    lie = [("tensord-bytes", "100")]
    with serving("--memory", "1M", "--max-message", "4M") as (_, client):
        for count, flag in [(2 * MIB, "--memory"), (5 * MIB, "--max-message")]:
            assert flag in refusal(client.start(request("max", ones(count)), metadata=lie))[2]


def test_what_can_never_fit_differs_from_what_does_not_fit_now():
    fits = request("relu", ones(3 * MIB))
    with serving("--memory", "8M") as (_, client):
        *why, message = refusal(client.start(request("relu", ones(5 * MIB))))
        assert tuple(why) == TOO_LARGE
        assert "relu: needs 10" in message
        assert "the limit is 8 MiB (--memory)" in message

        with stalled_upload(client, 8 * MIB):
            wait_until(lambda: client.device().memory_used == 8 * MIB, "the reservation")
            *why, message = refusal(client.start(fits))
            assert tuple(why) == OUT_OF_MEMORY
            assert "needs 6" in message
            assert "hold 8 MiB of the limit of 8 MiB" in message
            assert client.send(request("relu", ones(3 * MIB), dry_run=True)).plan
        client.assert_settled()
        # The declared bytes become the input's, and are not counted twice.
        assert client.send(fits, metadata=[("tensord-bytes", str(len(fits)))]).outputs


def send_call_and_never_read(connection, message):
    """Just enough HTTP/2: a client library would take the reply by itself."""

    def frame(kind, flags, stream, body):
        return len(body).to_bytes(3, "big") + bytes([kind, flags, 0, 0, 0, stream]) + body

    headers = {
        ":method": "POST",
        ":scheme": "http",
        ":path": CALL,
        ":authority": "localhost",
        "content-type": "application/grpc",
        "te": "trailers",
    }
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items()).encode()
    connection.sendall(
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
        + frame(4, 0, 0, b"")
        + frame(1, 4, 1, block)
        + frame(0, 1, 1, len(message).to_bytes(5, "big") + message)
    )


def test_a_reply_stays_charged_until_it_has_left():
    with Daemon("--device", "cpu") as daemon, Client(daemon.address) as client:
        with socket.create_connection(daemon.address.split(":")) as connection:
            send_call_and_never_read(connection, request("add", ones((2048, 1)), ones(2048)))
            wait_until(lambda: client.device().completed == 1, "the job")
            wait_until(lambda: client.device().memory_used == 4 * MIB, "the result alone")
            assert client.call("max", ones(3)) == 1
            assert client.device().memory_used == 4 * MIB
        client.assert_settled()


def test_a_burst_of_large_messages_that_fits_is_served_whole():
    message = request("sum", ones(30 * MIB))
    with serving("--memory", "2G", "--max-message", "32M") as (_, client):
        futures = [client.start(message) for _ in range(16)]
        assert [array_of(f.result().outputs[0]) for f in futures] == [30 * MIB] * 16


def test_a_declared_burst_that_does_not_fit_is_shed_with_a_reason():
    message = request("sum", ones(15 * MIB))
    declared = [("tensord-bytes", str(len(message)))]
    with serving("--memory", "48M") as (_, client):
        futures = [client.start(message, metadata=declared) for _ in range(24)]
        failed = [future for future in futures if future.exception()]
        assert len(failed) < len(futures)
        assert {refusal(future)[:2] for future in failed} <= {OUT_OF_MEMORY}


@plain_build_only
def test_a_huge_undeclared_message_is_cut_off():
    with serving("--max-message", "16M") as (pid, client):
        before = process_mib(pid)
        assert refusal(client.start(bytes(512 * MIB)))[0] == "RESOURCE_EXHAUSTED"
        assert process_mib(pid, "VmHWM") - before < 256 + 16 + 48
        # A newer gRPC may then refuse new streams for some seconds.
        wait_until(lambda: not client.start(request("relu", ones(64))).exception(), "a call")


@plain_build_only
def test_it_starts_small_and_gives_memory_back():
    with serving() as (pid, client):
        fresh = process_mib(pid)
        assert fresh < 50
        client.call("relu", ones(64 * MIB))
        assert process_mib(pid, "VmHWM") > fresh + 128
        wait_until(lambda: process_mib(pid) < fresh + 24, "idle memory to be given back")


@plain_build_only
def test_each_network_thread_gives_memory_back():
    with Daemon("--device", "cpu", "--threads", 16) as daemon:
        pid = daemon.process.pid
        fresh = process_mib(pid)
        for _ in range(8):
            with Client(daemon.address) as client:
                client.call("max", ones(40 * MIB))
        wait_until(lambda: process_mib(pid) < fresh + 24, "idle memory to be given back")


def cpu_ticks(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return int(fields[11]) + int(fields[12])


def wakeups(pid):
    """How often each thread has been put on a processor, by its id and name."""
    counts = Counter()
    for task in Path(f"/proc/{pid}/task").iterdir():
        name = (task / "comm").read_text().strip()
        counts[task.name, name] = int((task / "schedstat").read_text().split()[2])
    return counts


@plain_build_only
def test_an_idle_daemon_sleeps():
    def sleeps_for_a_while():
        # Longer than the period of the timer that gives memory back.
        before, ticks = wakeups(pid), cpu_ticks(pid)
        time.sleep(2.5)
        woken = wakeups(pid) - before
        only_grpc = not any(name.startswith(("td-", "tensord")) for _, name in woken)
        return only_grpc and woken.total() < 25 and cpu_ticks(pid) - ticks <= 2

    with serving() as (pid, client):
        client.call("relu", ones(8 * MIB))
        with User(client.address) as user:
            user.put({"handle": 1, "name": "w"}, ones(MIB))
            user.ask("OpenSession", lease_seconds=0.1)
        wait_until(sleeps_for_a_while, "every thread to sleep")
        with User(client.address, None) as user:
            user.free("w")


@plain_build_only
def test_idle_buffers_make_way_inside_the_limit():
    with serving("--memory", "64M") as (pid, client):
        before = process_mib(pid)
        for rows in (1024, 1536, 2048, 2560, 3072, 3584):
            client.call("add", ones((rows, 1)), ones(16384))
            client.assert_settled()
        assert process_mib(pid, "VmHWM") - before < 64 + 16


def test_the_cpu_alone_loads_no_gpu_module(tmp_path):
    module = tmp_path / "absent.so"
    with Daemon("--device", "cpu", env={"TENSORD_CUDA_MODULE": str(module)}) as daemon:
        assert "cuda" not in daemon.log().lower()
        assert "libcuda" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
