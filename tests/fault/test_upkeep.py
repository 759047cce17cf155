"""The sweep of what is no request: the start, a reload, and the restart after a GPU is lost."""

import itertools
import re

import grpc
import pytest
from fault.errands import ERRANDS
from fault.errands.visit import MEDIUM, Visit, same
from fault.member import refusal_of
from fault.sweep import TENANTS, FaultyDaemon, assert_no_leak, needs_standin, settles, with_names
from harness.mock import make_certificate
from harness.stock import wait_until

CAUSES = {"memory": r"(?i)memory|cannot start .*thread", "disk": "No space left on device"}


def serves(daemon, tenant="ann", device="cpu"):
    with daemon.member(tenant) as member, Visit(member, device) as visit:
        ERRANDS["small_call"].run(visit)


def keep_durable(daemon):
    with daemon.member("ann") as member:
        member.session = ""
        member.put("kept", MEDIUM, durable=True, device="cpu")


def has_durable(daemon):
    with daemon.member("ann") as member:
        member.session = ""
        if found := "kept" in member.listing():
            same(member.get("kept"), MEDIUM)
        return found


def tls(identity):
    return {"tls": dict(zip(("cert", "key"), identity, strict=True))}


@pytest.mark.parametrize("kind", ["memory", "disk", "short"])
def test_a_start_serves_or_says_why_not_and_loses_nothing(tmp_path, identity, kind):
    options = {"config": tls(identity)}
    with FaultyDaemon(tmp_path, **options) as daemon:
        keep_durable(daemon)
    for number in itertools.count(1):
        try:
            daemon = FaultyDaemon(tmp_path, fault=f"{kind} {number} 0", **options)
        except RuntimeError as error:
            # That line is written by an orderly exit, and not by a crash.
            assert "\ninjected " in str(error), error
            assert re.search(CAUSES.get(kind, "(?!)"), str(error)), with_names(str(error))
            assert "Sanitizer" not in str(error)
            assert_no_leak(str(error))
            continue
        with daemon:
            call = daemon.command("disarm").strip()
            serves(daemon)
            if not (whole := has_durable(daemon)):
                # A file that cannot be read is left for the next start.
                assert re.search(f"left as it is: .*{CAUSES['disk']}", daemon.log()), with_names(
                    call
                )
        if call == "none":
            break
    assert number > 1 and whole


@pytest.mark.parametrize("kind", ["memory", "disk", "short"])
def test_a_reload_is_all_or_nothing(tmp_path, identity, kind):
    identities = itertools.cycle([make_certificate(tmp_path, "next"), identity])
    with FaultyDaemon(tmp_path, config=tls(identity)) as daemon:
        for number in itertools.count(1):
            old, new = f"guest{number}", f"guest{number + 1}"
            assert daemon.reload({**TENANTS, old: {}})
            daemon.config |= tls(next(identities))
            daemon.command(f"arm {kind} {number} 0")
            taken = daemon.reload({**TENANTS, new: {}})
            call = with_names(daemon.command("disarm").strip())
            last_line = daemon.log().splitlines()[-1]
            assert taken or re.search(CAUSES.get(kind, "(?!)"), last_line), (call, last_line)
            serves(daemon, new if taken else old)
            with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
                serves(daemon, old if taken else new)
            if call == "none":
                break
    assert taken and number > 1


@needs_standin
def test_a_gpu_that_is_lost_at_any_call_comes_back(tmp_path):
    for number in itertools.count(1):
        with FaultyDaemon(tmp_path, gpu=True) as daemon:
            if number == 1:
                keep_durable(daemon)
            serves(daemon, device="cuda:0")
            with daemon.member("ann") as member:
                visit = Visit(member, "cuda:0")
                member.session = ""
                daemon.command(f"arm device-lost {number} 0")
                try:
                    ERRANDS["small_call"].run(visit)
                except grpc.RpcError as error:
                    assert refusal_of(error)[:2] == ("UNAVAILABLE", "DEVICE_FAULT")
                else:
                    if daemon.command("disarm").strip() == "none":
                        break
            wait_until(lambda daemon=daemon: daemon.log().count(" serves") == 2, "the restart")
            serves(daemon, device="cuda:0")
            assert has_durable(daemon)
            with daemon.member("root") as admin:
                settles(lambda: admin.device("cuda:0").memory_used, 0, "the GPU holds")
    assert number > 1
