"""What tenants see of each other's tensors and sessions, and their limits on sessions."""

import numpy as np
import pytest
import tensord
from harness.programs import at, node
from harness.resident import ENTRY, Region, Upload, failure, header, memfd, noise, offer
from harness.stock import MIB, wait_until
from harness.team import Member
from harness.tenants import SharedDaemon

MISSING = ("NOT_FOUND", "UNKNOWN_TENSOR")
FORBIDDEN = ("PERMISSION_DENIED", "FORBIDDEN")
SESSION = "5" * 32
TENANTS = {
    "ann": {},
    "bob": {"memory": "3M"},
    "cy": {"max_sessions": 2, "max_lease": "30s"},
    "root": {"admin": True},
}


@pytest.fixture
def server(tmp_path_factory):
    address = f"unix:{tmp_path_factory.mktemp('team')}/s"
    with SharedDaemon(TENANTS, "--device", "cpu", "--listen", address) as daemon:
        yield daemon


@pytest.fixture
def ann(server):
    with Member(server, "ann", session=SESSION) as member:
        yield member


@pytest.fixture
def bob(server):
    with Member(server, "bob", session=SESSION) as member:
        yield member


def test_a_private_tensor_looks_like_none_at_all(server, ann, bob):
    def probe(user):
        keys = (1, "w", "ann/w")
        uses = (user.get, user.free, lambda k: user.copy(k, 9), lambda k: user.run([at(k)]))
        return [failure(use, key) for use in uses for key in keys], user.listing(prefix="ann/")

    others = bob, Member(server, "root", session=SESSION)
    before = list(map(probe, others))
    assert {each[:2] for each in before[0][0]} == {MISSING}
    ann.put({"handle": 1, "name": "w"}, noise(5))
    assert list(map(probe, others)) == before
    assert (bob.listing(), bob.held()) == ([], (0, 0))
    bob.put({"handle": 1, "name": "w"}, noise(6))
    bob.free("w")
    bob.ask("CloseSession")
    assert (ann.get(1).size, ann.get("w").size) == (5, 5)


def test_a_shared_tensor_is_read_only_and_its_owners_to_pay_for(server, ann, bob):
    assert ann.put("emb", np.ones(4 * MIB, "u1"), shared=True).shared
    assert bob.get("ann/emb").size == ann.get("ann/emb").size == 4 * MIB
    assert bob.value([at("ann/emb")], node("max", 0)) == 1
    with tensord.connect(server.address, token=bob.token) as client:
        assert client.ref("ann/emb").max().numpy() == 1
    assert not bob.copy("ann/emb", 1).shared
    assert ann.held() == (4 * MIB + ENTRY, 4 * MIB)
    wait_until(lambda: bob.held() == (ENTRY, 0), "the replies to be let go")
    assert failure(bob.free, "ann/emb", missing_ok=True)[:2] == FORBIDDEN
    assert failure(bob.copy, "ann/emb", device="cpu")[:2] == FORBIDDEN
    assert failure(bob.put, "ann/emb", noise(1))[0] == "INVALID_ARGUMENT"
    assert failure(bob.copy, 1, "mine")[1] == "TOO_LARGE"
    assert "needs a name" in failure(ann.put, 1, noise(1), shared=True)[2]
    ann.put("emb", noise(1))
    assert failure(bob.get, "ann/emb")[:2] == MISSING


def test_a_handle_takes_over_the_charge_if_its_tenant_has_room(server, ann, bob):
    cy = Member(server, "cy")
    for handle, name in enumerate(("small", "large"), 1):
        ann.put(name, noise(2 * handle * MIB), shared=True)
        cy.copy(f"ann/{name}", handle)
        bob.copy(f"ann/{name}", handle)
    bob.copy(1, 3)
    ann.copy("small", "small", shared=True)
    assert bob.held() == (3 * ENTRY, 0)
    ann.free("small", "large")
    assert (ann.held(), bob.listing(), cy.listing()) == ((0, 0), [1, 3], [1, 2])
    assert bob.held() == (2 * MIB + 2 * ENTRY, 2 * MIB)
    assert cy.held() == (4 * MIB + 2 * ENTRY, 4 * MIB)
    bob.ask("CloseSession")
    assert (bob.held(), cy.held()) == ((0, 0), (6 * MIB + 2 * ENTRY, 6 * MIB))
    assert np.array_equal(cy.get(1), noise(2 * MIB))


def test_a_name_for_a_shared_tensor_is_a_copy_of_its_own(ann, bob):
    ann.put("emb", noise(MIB), shared=True)
    bob.copy("ann/emb", "mine")
    assert ann.held() == bob.held() == (MIB + ENTRY, MIB)
    assert np.array_equal(bob.get("mine"), noise(MIB))


def test_lists_page_through_own_names_shared_ones_and_handles():
    longest = "z" * 63
    tenants = {name: {} for name in ("a", "b", "b0", longest)}
    with SharedDaemon(tenants, "--device", "cpu", "--max-message", "2K") as daemon:
        names = [letter * 255 for letter in "pqrst"]
        for tenant in tenants:
            user = Member(daemon, tenant, session=SESSION)
            user.put({"handle": 1, "name": "private"}, noise(1))
            for name in names:
                user.put(name, np.zeros((1,) * 16), shared=True)
        user = Member(daemon, "b", session=SESSION)
        theirs = [f"{owner}/{name}" for owner in ("a", "b0", longest) for name in names]
        assert user.listing() == [*sorted([*names, "private"]), *theirs, 1]
        assert user.listing(prefix="b") == theirs[5:10]
        sessions = [Member(daemon, "b") for _ in range(20)]
        numbers, token = [], ""
        while (page := user.ask("ListSessions", page_token=token)).next_page_token:
            numbers, token = numbers + [s.number for s in page.sessions], page.next_page_token
        numbers += [s.number for s in page.sessions]
        assert token
        assert len(numbers) == len(set(numbers)) == 1 + len(sessions)


def test_a_removed_tenant_loses_its_sessions_and_keeps_its_names(server, ann, bob):
    ann.put({"handle": 1, "name": "emb"}, noise(9), shared=True)
    assert server.reload({name: policy for name, policy in TENANTS.items() if name != "ann"})
    assert (failure(bob.get, "ann/emb")[:2], bob.listing()) == (MISSING, [])
    assert server.reload(TENANTS)
    assert failure(ann.get, 1)[1] == "SESSION_EXPIRED"
    assert ann.get("emb").size == bob.get("ann/emb").size == 9


def test_sessions_keep_to_max_sessions_and_max_lease(server):
    first, second = Member(server, "cy"), Member(server, "cy")
    assert first.ask("OpenSession", lease_seconds=3600).lease_seconds == 30
    assert first.ask("OpenSession").lease_seconds == 30
    _, reason, message = failure(Member, server, "cy")
    assert reason == "QUOTA"
    assert "3 sessions open, and its limit is 2 (max_sessions)" in message
    second.ask("CloseSession")
    Member(server, "cy")
    assert server.reload({**TENANTS, "cy": {"max_lease": "100ms"}})
    wait_until(lambda: first.own().sessions == 0, "the shorter leases to run out")


def test_an_admin_lists_and_evicts_any_session(server, ann, bob):
    root = Member(server, "root", lease=None)
    ann.put(1, noise(100))
    region = Region(ann, 4096)
    (own,) = ann.ask("ListSessions").sessions
    assert (own.tenant, own.device, own.lease_seconds) == ("ann", "cpu", 600)
    assert (own.tensors, own.tensor_bytes, own.shared_memory_bytes) == (1, 100, 4096)
    assert 0 <= own.idle_seconds < own.age_seconds
    assert sorted(s.tenant for s in root.ask("ListSessions").sessions) == ["ann", "bob"]
    refusal = failure(bob.ask, "EvictSession", number=own.number)
    assert refusal[:2] == FORBIDDEN
    assert refusal == failure(bob.ask, "EvictSession", number=1)
    assert failure(root.ask, "ListSessions", page_token="x")[0] == "INVALID_ARGUMENT"

    upload = Upload(ann, header(2, MIB))
    wait_until(lambda: ann.held()[0] > MIB, "the upload to begin")
    root.ask("EvictSession", number=own.number)
    assert "an admin evicted it" in failure(upload.future.result, 60)[2]
    assert region.link.recv(1) == b""
    assert ann.held() == (0, 0)
    assert failure(root.ask, "EvictSession", number=own.number)[0] == "NOT_FOUND"
    assert bob.ask("RenewSession").lease_seconds == 600


def test_a_region_goes_with_the_token_that_it_came_with(server, ann, bob):
    going, staying = Region(ann, 4096), Region(bob, 4096)
    del server.tokens["ann"]
    assert server.reload()
    assert going.link.recv(1) == b""
    assert Member(server, "ann").held()[0] == 0
    assert bob.held()[0] == staying.array.size


def test_a_region_belongs_to_the_tenant_whose_token_came_with_it(server, ann, bob):
    first, second = Region(ann, 4096), Region(ann, 4096)
    second.array[:] = 7
    assert (ann.held()[0], bob.held()[0]) == (8192, 0)
    operand = {"tensor": {"dtype": "u8", "shape": [64], "shared": second.part(0, 64)}}
    assert ann.value([operand], node("max", 0)) == 7
    assert "no region" in failure(bob.run, [operand], node("max", 0))[2]
    theirs = Region(bob, 4096)
    assert theirs.id == first.id, "the numbers show how many regions others have had"
    for packet in (SESSION, f"{SESSION} Bearer wrong", f"{SESSION} {ann.token}"):
        answer = offer(server.address, packet, memfd(64))[1]
        assert answer.startswith("error BAD_TOKEN")
        assert ann.token not in answer
