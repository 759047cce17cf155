"""--client-timeout: a client that stalls gives back what it held, and a slow one lives on.

Each case takes a few timeouts, so all of a test's cases run at once.
"""

import os
import resource
import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from harness.daemon import Daemon
from harness.frames import PREFACE, opening
from harness.guest import OpenCall
from harness.programs import STREAM, Pipe, Runner, counting, node, program
from harness.relay import Relay, dial
from harness.resident import Upload, User, failure, header, noise
from harness.stock import CALL, MIB, Client, array_of, refusal, request, wait_until
from harness.team import Member
from harness.tenants import SharedDaemon

TIMEOUT = 1
TOO_SLOW = (
    "DEADLINE_EXCEEDED",
    "CLIENT_TIMEOUT",
    "the client sent less than 64 KiB in 1 s (--client-timeout)",
)
LARGE_SUM = np.ones((4096, 1), np.uint8), np.ones(8192, np.uint8)  # Of 32 MiB.


@pytest.fixture
def daemon(tmp_path):
    listen = ("--listen", "127.0.0.1:0", "--listen", f"unix:{tmp_path}/s")
    with Daemon("--device", "cpu", "--client-timeout", f"{TIMEOUT}s", *listen) as running:
        yield running


def descriptors(daemon):
    return len(os.listdir(f"/proc/{daemon.process.pid}/fd"))


def wait_for_close(link):
    link.settimeout(15)
    while link.recv(4096):
        pass


def at_once(*cases):
    with ThreadPoolExecutor(len(cases)) as pool:
        for case in [pool.submit(*case) for case in cases]:
            case.result()


def says(address, words):
    with dial(address) as link:
        link.sendall(words)
        wait_for_close(link)


def sends_no_body(address, path, metadata):
    with Client(address) as client:
        began = time.monotonic()
        assert refusal(OpenCall(client.channel, path, metadata).replies) == TOO_SLOW
        assert time.monotonic() - began >= TIMEOUT


def sends_no_body_beside_other_calls(address):
    with Client(address) as client:
        call = OpenCall(client.channel, CALL, [("tensord-bytes", str(MIB))])
        while not call.replies.done():
            assert client.call("sum", np.ones(8192)) == 8192
        assert refusal(call.replies) == TOO_SLOW


def trickles_chunks(address):
    with User(address, lease=None, session="") as user:
        upload = Upload(user, header("slow", 16 * MIB))
        while not upload.future.done():
            upload.send(chunk=b"x")
            time.sleep(0.02)
        assert refusal(upload.future) == TOO_SLOW


def trickles_one_message(address):
    with Relay(address) as relay, Client(relay.address) as client:
        client.status()
        relay.up = 5000
        message = request("sum", noise(MIB))
        call = client.start(message, metadata=[("tensord-bytes", str(len(message)))])
        assert refusal(call) == TOO_SLOW


def test_a_client_that_stops_sending_gives_all_back(daemon):
    cases = []
    for address in daemon.addresses:
        cases += [
            (says, address, b""),
            (says, address, PREFACE[:10]),
            (sends_no_body, address, CALL, [("tensord-bytes", str(64 * MIB))]),
            (sends_no_body, address, "/tensord.v1.Compute/Put", ()),
            (sends_no_body, address, "/grpc.health.v1.Health/Check", ()),
            (sends_no_body_beside_other_calls, address),
            (trickles_chunks, address),
            (trickles_one_message, address),
        ]
    with Client(daemon.address) as onlooker:
        onlooker.assert_settled()
        before = descriptors(daemon)
        at_once(*cases)
        onlooker.assert_settled()
        wait_until(lambda: descriptors(daemon) <= before, "the connections to close")


def test_a_client_that_never_reads_gives_all_back(daemon):
    with ExitStack() as stack, Runner(daemon.address) as onlooker:
        onlooker.put("w", noise(32 * MIB))
        calls = []
        for address in daemon.addresses:
            # This one's transport works, and its program asks for no more.
            user = stack.enter_context(Runner(address, window_grows=False))
            calls += [user.start_get("w"), Pipe(user)]
            next(calls[-2])
            calls[-1].send(*[program(LARGE_SUM, node("add", 0, 1))] * 3)
        for address in daemon.addresses:
            # This one reads nothing from its socket, after a download has opened its windows.
            relay = stack.enter_context(Relay(address))
            frozen = stack.enter_context(User(relay.address))
            for _ in range(3):
                frozen.get("w")
            relay.down = 0
            calls += [frozen.start_get("w"), frozen.start(request("add", *LARGE_SUM))]
        wait_until(lambda: onlooker.used() >= 2 * 32 * MIB, "a reply to be made")
        onlooker.free("w")
        wait_until(lambda: onlooker.used() < MIB, "the replies to be dropped")
        assert failure(list, calls[0])[0] == "DEADLINE_EXCEEDED"


def uploads_slowly(address, calls):
    with Relay(address) as relay, Client(relay.address) as client:
        relay.up, data = 2 * MIB, noise(5 * MIB // calls)
        message = request("max", data)
        metadata = [("tensord-bytes", str(len(message)))]
        for call in [client.start(message, metadata=metadata) for _ in range(calls)]:
            assert array_of(call.result().outputs[0]) == data.max()


def downloads_slowly(address):
    with Relay(address) as relay, Client(relay.address) as client:
        relay.down = 12 * MIB
        assert (client.call("add", *LARGE_SUM) == 2).all()


def puts_and_gets_in_steps(address, name):
    with User(address) as user:
        upload = Upload(user, header(name, 8 * MIB))
        for _ in range(8):
            upload.send(chunk=bytes(MIB))
            time.sleep(TIMEOUT / 5)
        upload.end()
        for _ in user.start_get(name):
            time.sleep(TIMEOUT / 5)


def idles_on_streams(address):
    with Runner(address) as user:
        unused, used = Pipe(user), Pipe(user)
        watch = user.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=60)
        used.send(counting(0, 1))
        assert used.take().HasField("reply")
        time.sleep(2.5 * TIMEOUT)
        for pipe in (unused, used):
            pipe.send(counting(0, 1))
            assert pipe.take().HasField("reply")
        assert not watch.done()


def test_slow_but_steady_and_idle_clients_live_on(daemon):
    tcp, unix = daemon.addresses
    at_once(
        (uploads_slowly, tcp, 1),
        (uploads_slowly, tcp, 16),
        (uploads_slowly, unix, 1),
        (downloads_slowly, tcp),
        (downloads_slowly, unix),
        (puts_and_gets_in_steps, tcp, "a"),
        (puts_and_gets_in_steps, unix, "b"),
        (idles_on_streams, tcp),
        (idles_on_streams, unix),
    )


class BreakingRelay(Relay):
    """It passes on the client's first 3 MiB, and no more."""

    left = 3 * MIB

    def _pass_on(self, data, sink, direction):
        if direction == "up":
            data = data[: self.left]
            self.left -= len(data)
        super()._pass_on(data, sink, direction)


@pytest.mark.parametrize("address", ["127.0.0.1:0", "unix:{}/s"])
def test_half_a_message_on_a_stream_times_out_and_a_whole_one_does_not(tmp_path, address):
    listen = ("--listen", address.format(tmp_path))
    large = program([noise(8 * MIB)], node("max", 0))
    with (
        Daemon("--device", "cpu", "--client-timeout", "500ms", *listen) as daemon,
        BreakingRelay(daemon.address) as relay,
        Runner(relay.address) as broken,
        Runner(daemon.address) as sound,
    ):
        whole, half = Pipe(sound), Pipe(broken)
        for pipe, first in ((whole, large), (half, counting(0, 1))):
            pipe.send(first)
            assert pipe.take().HasField("reply")
        half.send(large)
        message = "the client sent less than 64 KiB in 5 s (--client-timeout)"
        assert failure(half.take) == (*TOO_SLOW[:2], message)
        whole.send(counting(0, 1))
        assert whole.take().HasField("reply")


def test_watchers_of_health_cannot_pile_up(daemon):
    def watch(client):
        call = client.channel.unary_stream("/grpc.health.v1.Health/Watch")(b"", timeout=120)
        next(call)
        return call

    with Client(daemon.address) as early, Client(daemon.address) as crowd:
        oldest, second = watch(early), watch(early)
        calls = [watch(crowd) for _ in range(1023)]
        assert failure(next, oldest)[::2] == (
            "UNAVAILABLE",
            "1024 newer calls watch health, which is the limit",
        )
        assert not any(call.done() for call in [second, *calls])


def open_idle_streams(link, token):
    """All that a connection may have, in raw HTTP/2: gRPC would take a thread for each."""
    streams = (opening(n, STREAM, authorization=f"Bearer {token}") for n in range(1, 2048, 2))
    link.sendall(PREFACE + b"".join(streams))


def test_a_tenant_cannot_pile_up_idle_streams():
    def refusal_of_a_stream(member):
        call = member.stream(iter(()))
        return refusal(call) if call.exception() else None

    with (
        SharedDaemon({"ann": {}, "bob": {}}, "--device", "cpu") as daemon,
        Member(daemon, "ann") as ann,
        Member(daemon, "bob") as bob,
        ExitStack() as stack,
    ):
        links = [stack.enter_context(dial(daemon.address)) for _ in range(5)]
        for link in links:
            open_idle_streams(link, ann.token)
        wait_until(lambda: ann.own().errors == 1024, "those past the limit to be refused")
        assert refusal_of_a_stream(ann)[1:] == (
            "QUOTA",
            "the tenant ann has 4096 open streams, which is the limit",
        )
        assert not refusal_of_a_stream(bob)
        stack.close()
        wait_until(lambda: not refusal_of_a_stream(ann), "the streams to be given back")


def is_greeted(link):
    assert select.select([link], [], [], 30)[0], "it was neither greeted nor closed"
    return bool(link.recv(4096))


def use_up_descriptors(daemon, stack):
    resource.prlimit(daemon.process.pid, resource.RLIMIT_NOFILE, (descriptors(daemon) + 8,) * 2)
    crowd = []
    while is_greeted(link := stack.enter_context(dial(daemon.address))):
        link.sendall(PREFACE)
        crowd.append(link)
    assert crowd
    return crowd


def is_let_in(daemon):
    with dial(daemon.address) as newcomer:
        return is_greeted(newcomer)


def test_connections_that_only_ping_make_room_and_one_that_calls_stays(daemon):
    # An answer to a ping, since gRPC itself cuts off a client that asks as often as this.
    ping = bytes([0, 0, 8, 6, 1, 0, 0, 0, 0]) + bytes(8)
    with ExitStack() as stack, Client(daemon.address) as caller:
        caller.call("sum", np.arange(5))
        states = []
        caller.channel.subscribe(states.append)
        crowd = use_up_descriptors(daemon, stack)

        def has_room():
            assert caller.call("sum", np.arange(5)) == 10
            for link in crowd:
                with suppress(OSError):
                    link.sendall(ping)
            return is_let_in(daemon)

        wait_until(has_room, "a descriptor to come free")
        for _ in range(5):
            time.sleep(TIMEOUT / 10)
            has_room()
        assert [state.name for state in states] == ["READY"]


def test_idle_connections_make_room_once_descriptors_run_out(daemon):
    with ExitStack() as stack, Runner(daemon.address) as early:
        pipe = Pipe(early)
        pipe.send(counting(0, 1))
        pipe.take()
        crowd = use_up_descriptors(daemon, stack)
        wait_until(lambda: is_let_in(daemon), "a descriptor to come free")
        wait_for_close(crowd[0])
        pipe.send(counting(0, 1))
        assert pipe.take().HasField("reply")
        with Client(daemon.address) as late:
            assert late.call("sum", np.arange(5)) == 10
