"""Who gets in, and what becomes of open calls when that changes."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
from harness.guest import Guest, OpenCall
from harness.programs import Pipe, counting, node
from harness.resident import Upload, failure, header, noise
from harness.stock import CALL, MIB, Client, pb, refusal, request, wait_until
from harness.tenants import SharedDaemon, new_token, sha256

SERVICE = pb.CallRequest.DESCRIPTOR.file.services_by_name["Compute"]
GUARDED = [f"/{SERVICE.full_name}/{method.name}" for method in SERVICE.methods] + [
    "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
    "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    "/no.such.Service/Method",
]
SUM = request("sum", np.arange(5))
REVOKED = ("UNAUTHENTICATED", "BAD_TOKEN", "the token has been revoked")


def authorization(value):
    return [("authorization", value)]


def start(tenants, *flags):
    return SharedDaemon(tenants, "--device", "cpu", *flags)


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    path = tmp_path_factory.mktemp("gate") / "s"
    with start({"ann": {}}, "--listen", "127.0.0.1:0", "--listen", f"unix:{path}") as daemon:
        yield daemon


@pytest.mark.parametrize("path", GUARDED)
def test_every_method_refuses_a_stranger_who_has_sent_no_body(guarded, path):
    for address in guarded.addresses:
        with Client(address) as client:
            for metadata, cause in [((), "has none"), (authorization("Bearer tdk_x"), "not one")]:
                code, reason, text = refusal(OpenCall(client.channel, path, metadata).replies)
                assert (code, reason) == ("UNAUTHENTICATED", "BAD_TOKEN")
                assert cause in text


def test_the_token_is_checked_before_any_other_header(guarded):
    with Client(guarded.address) as client:
        for name, value in [("tensord-bytes", "9" * 12), ("tensord-session", "x")]:
            assert refusal(client.start(SUM, metadata=[(name, value)]))[1] == "BAD_TOKEN"


def test_health_needs_no_token_and_ignores_a_wrong_one(guarded):
    serving = b"\x08\x01"
    with Client(guarded.address) as client:
        for metadata in [(), authorization("Bearer wrong")]:
            check = client.method("/grpc.health.v1.Health/Check")
            assert check(b"", metadata=metadata, timeout=60) == serving
            watch = client.channel.unary_stream("/grpc.health.v1.Health/Watch")
            assert next(watch(b"", metadata=metadata, timeout=60)) == serving


def test_only_the_token_itself_gets_in_and_none_is_repeated(guarded):
    token = guarded.tokens["ann"]
    with Client(guarded.address) as client:
        for value in [f"Bearer {token}", f"bearer {token}", f"BEARER   {token} "]:
            assert client.send(SUM, metadata=authorization(value)).outputs
        near = [token[:-1], token + "A", token.swapcase(), sha256(token), f"{token} {token}"]
        for wrong in near:
            assert refusal(client.start(SUM, metadata=authorization(f"Bearer {wrong}")))[1:] == (
                "BAD_TOKEN",
                "the token is not one that this daemon knows",
            )
        for value in ["", "Bearer", "Bearer  ", token, f"Bearer{token}", f"Basic {token}"]:
            assert refusal(client.start(SUM, metadata=authorization(value)))[1:] == (
                "BAD_TOKEN",
                "the authorization header is not of the form 'Bearer TOKEN'",
            )
    assert token[4:-1] not in guarded.log()


def test_a_wrong_token_is_never_anonymous_unless_there_are_no_tenants():
    with start({"ann": {}, "legacy": {"anonymous": True}}) as daemon, Client(daemon.address) as c:
        assert c.send(SUM).outputs
        for value in ["Bearer wrong", "Basic wrong", ""]:
            assert refusal(c.start(SUM, metadata=authorization(value)))[1] == "BAD_TOKEN"
    with start({}) as daemon, Client(daemon.address) as c:
        for value in ["Bearer wrong", "Basic wrong", ""]:
            assert c.send(SUM, metadata=authorization(value)).outputs


def test_a_revoked_token_ends_its_open_calls_and_no_others():
    old, new = new_token(), new_token()
    tenants = {"ann": {"token_sha256": [sha256(old), sha256(new)]}}
    with (
        start(tenants) as daemon,
        Guest(daemon.address, authorization(f"Bearer {old}")) as going,
        Guest(daemon.address, authorization(f"Bearer {new}")) as staying,
    ):
        staying.put("w", noise(64 * MIB))
        before = staying.used()
        unused, idle, busy, spared = Pipe(going), Pipe(going), Pipe(going), Pipe(staying)
        for pipe in (idle, busy, spared):
            pipe.send(counting(0, 1))
            assert pipe.take().HasField("reply")
        no_body = OpenCall(going.channel, CALL, going.metadata)
        stalled, resumed = (Upload(going, header(name, 8 * MIB)) for name in "ab")
        resumed.send(chunk=bytes(8 * MIB))
        read, unread = going.start_get("w", chunk_bytes=65536), going.start_get("w")
        next(read), next(unread)
        wait_until(lambda: staying.used() >= before + 16 * MIB, "the uploads to begin")

        assert daemon.reload({"ann": {"token_sha256": sha256(new)}})
        busy.send(counting(0, 1))
        assert failure(list, read) == REVOKED
        assert failure(busy.take) == REVOKED
        assert failure(resumed.end) == REVOKED
        assert failure(idle.take) == failure(unused.take) == REVOKED
        assert refusal(no_body.replies) == refusal(stalled.future) == REVOKED
        assert failure(going.listing)[1] == "BAD_TOKEN"

        spared.send(counting(0, 1))
        assert spared.take().HasField("reply")
        assert staying.listing() == ["w"]
        staying.free("w")
        wait_until(lambda: staying.used() < MIB, "the download that nobody reads to let go")
        assert failure(list, unread)[0] == "UNAUTHENTICATED"


def test_calls_cut_off_at_any_moment_leave_nothing_behind():
    tokens, stop, data = [new_token(), new_token()], threading.Event(), noise(2 * MIB)

    def with_tokens(count):
        return {"ann": {"token_sha256": [sha256(token) for token in tokens[:count]]}}

    def stream(guest):
        for _ in guest.stream({"run": counting(0, 40)} for _ in range(2000)):
            pass

    def repeat(guest, work):
        codes = set()
        while not stop.is_set():
            try:
                work(guest)
            except grpc.RpcError as error:
                codes.add(error.code().name)
        return codes

    loads = [
        stream,
        lambda guest: guest.put("p", data, chunk=16384),
        lambda guest: guest.get("w", chunk_bytes=16384),
        lambda guest: guest.value([data], node("add", 0, 0)),
    ]
    with start(with_tokens(2)) as daemon, contextlib.ExitStack() as stack:
        steady, guest = (
            stack.enter_context(Guest(daemon.address, authorization(f"Bearer {token}")))
            for token in tokens
        )
        steady.put("w", data)
        with ThreadPoolExecutor(len(loads)) as pool:
            running = [pool.submit(repeat, guest, work) for work in loads]
            try:
                for turn in range(25):
                    time.sleep(0.03)
                    assert daemon.reload(with_tokens(1 + turn % 2))
            finally:
                stop.set()
        assert set().union(*(load.result() for load in running)) == {"UNAUTHENTICATED"}
        steady.free(*steady.listing())
        steady.ask("CloseSession")
        guest.metadata = steady.metadata
        guest.ask("CloseSession")
        wait_until(lambda: not steady.used(), "the daemon to hold nothing")


@pytest.mark.parametrize("change", ["token moves", "anonymous closes", "tenants begin"])
def test_an_open_stream_never_changes_its_tenant(change):
    token = new_token()
    owner, anonymous = {"token_sha256": sha256(token)}, {"anonymous": True}
    metadata, before, after = {
        "token moves": (authorization(f"Bearer {token}"), {"ann": owner}, {"bob": owner}),
        "anonymous closes": ((), {"ann": anonymous}, {"ann": owner}),
        "tenants begin": ((), {}, {"ann": owner}),
    }[change]
    with start(before) as daemon, Guest(daemon.address, metadata) as guest:
        pipe = Pipe(guest)
        pipe.send(counting(0, 1))
        assert pipe.take().HasField("reply")
        assert daemon.reload(after)
        assert failure(pipe.take)[:2] == REVOKED[:2]
