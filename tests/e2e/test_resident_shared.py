"""The shared-memory socket, its regions, and Put and Get through them."""

import fcntl
import mmap
import os
import socket
import stat
from pathlib import Path

import numpy as np
import pytest
from harness.daemon import Daemon
from harness.resident import (
    ENTRY,
    SIZE_SEALS,
    Region,
    User,
    connect_for_sharing,
    failure,
    memfd,
    noise,
    offer,
)
from harness.stock import MIB, wait_until


def serving(path):
    return Daemon("--device", "cpu", "--memory", "128M", "--listen", f"unix:{path}")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("shm") / "s") as running:
        yield running


@pytest.fixture
def user(server):
    proc = Path(f"/proc/{server.process.pid}")
    with User(server.address) as client:
        yield client
        client.ask("CloseSession")
        client.assert_settled()
    assert "memfd:test" not in (proc / "maps").read_text()
    assert not any("memfd:test" in os.path.realpath(fd) for fd in (proc / "fd").iterdir())


def put_from(user, handle, shared, count):
    described = {"dtype": "u8", "shape": [count], "shared": shared}
    return user.upload({"keep": {"handle": handle}, "tensor": described})


@pytest.mark.parametrize("size", [0, 100, 17 * MIB + 1])
def test_put_and_get_through_shared_memory(user, size):
    region = Region(user, size + 200)
    region.array[64 : 64 + size] = noise(size)
    put_from(user, 1, region.part(64, size), size)
    assert user.used() == 2 * size + 200 + ENTRY

    region.array[:] = 7
    assert np.array_equal(user.get(1), noise(size))
    (reply,) = user.start_get(1, into=region.part(128, size + 50))
    assert (reply.info.bytes, reply.chunk) == (size, b"")
    assert region.array.tobytes() == b"\7" * 128 + noise(size).tobytes() + b"\7" * 72


@pytest.mark.parametrize(
    ("offset", "length", "words"),
    [
        (8, 128, "multiple of 64"),
        (4032, 128, "past the end of the region, which has 4096"),
        (2**64 - 64, 128, "past the end"),
        (0, 127, "u8[128] needs 128 bytes of shared memory, and has 127"),
    ],
)
def test_bad_parts_of_a_region(user, offset, length, words):
    region = Region(user, 4096)
    user.put(1, noise(128))
    assert words in failure(put_from, user, 2, region.part(offset, length), 128)[2]
    assert words in failure(user.get, 1, into=region.part(offset, length))[2]
    assert (user.listing(), user.used()) == ([1], 4096 + 128 + ENTRY)


def test_a_region_is_its_sessions_alone_and_goes_with_its_connection(user):
    region = Region(user, MIB)
    with User(user.address) as other:
        assert "has no region" in failure(put_from, other, 1, region.part(0, 8), 8)[2]
    region.link.close()
    wait_until(lambda: user.used() == 0, "the region to go")
    assert failure(put_from, user, 1, region.part(0, 8), 8)[0] == "NOT_FOUND"
    assert Region(user, MIB).id > region.id


def test_the_end_of_a_session_or_a_second_packet_closes_the_connection(user):
    first, second = Region(user, MIB), Region(user, MIB)
    first.link.send(b"again")
    assert first.link.recv(10) == b""
    assert user.used() == MIB
    user.ask("OpenSession", lease_seconds=0.1)
    assert second.link.recv(10) == b""


def refused(user, *files, text=None):
    link, answer = offer(user.address, text or user.session, *files)
    with link:
        assert link.recv(10) == b""
    for file in files:
        file.close()
    return answer


def read_only():
    with memfd(4096) as file:
        return open(f"/proc/self/fd/{file.fileno()}", "rb")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: [memfd(4096, 0)], "sealed with F_SEAL_SHRINK and F_SEAL_GROW"),
        (lambda: [memfd(4096, fcntl.F_SEAL_GROW)], "sealed with"),
        (lambda: [memfd(4096, fcntl.F_SEAL_SHRINK)], "sealed with"),
        (lambda: [memfd(4096, SIZE_SEALS | fcntl.F_SEAL_WRITE)], "cannot be mapped for writing"),
        (lambda: [read_only()], "cannot be mapped for writing"),
        (lambda: [memfd(0)], "is empty"),
        (lambda: [socket.socket(socket.AF_UNIX)], "not a memfd"),
        (lambda: [Path(__file__).open("rb")], "memfd"),  # noqa: SIM115 - refused() closes it
        (list, "has none"),
        (lambda: [memfd(4096) for _ in range(2)], "has more"),
        (lambda: [memfd(4096) for _ in range(9)], "has more"),
    ],
)
def test_wrong_descriptors_are_refused(user, make, words):
    answer = refused(user, *make())
    assert answer.startswith("error BAD_REQUEST: ")
    assert words in answer


def test_a_memfd_of_huge_pages_is_refused(user):
    try:
        file = memfd(2 * MIB, flags=os.MFD_HUGETLB)
    except OSError:
        pytest.skip("this kernel has no hugetlbfs")
    assert "without MFD_HUGETLB" in refused(user, file)


def test_a_region_needs_an_open_session_and_room(user):
    assert refused(user, memfd(64), text="0" * 32).startswith("error SESSION_EXPIRED: ")
    assert "is not a session id" in refused(user, memfd(64), text=user.session * 9)
    assert refused(user, memfd(129 * MIB)).startswith("error TOO_LARGE: the region: needs 129 MiB")
    regions = [Region(user, 4096) for _ in range(64)]
    assert "the limits are 64 for a session and 4096" in refused(user, memfd(64))
    assert user.used() == 4096 * len(regions)


def test_holes_punched_in_a_region_read_as_zeros(user):
    region = Region(user, MIB)
    region.array[:] = 1
    put_from(user, 1, region.part(0, MIB), MIB)
    region.memory.madvise(mmap.MADV_REMOVE)
    put_from(user, 2, region.part(0, MIB), MIB)
    assert user.get(1).all()
    assert not user.get(2).any()


def test_the_socket_has_its_listeners_mode_is_taken_over_and_is_removed(tmp_path):
    killed = serving(tmp_path / "s")
    killed.process.kill()
    killed.process.wait()
    with serving(tmp_path / "s") as again, User(again.address) as user:
        assert stat.S_ISSOCK((tmp_path / "s.shm").stat().st_mode)
        assert (tmp_path / "s.shm").stat().st_mode == (tmp_path / "s").stat().st_mode
        silent, region = connect_for_sharing(again.address), Region(user, MIB)
    assert silent.recv(1) == region.link.recv(1) == b""
    assert not list(tmp_path.iterdir())


def test_the_daemon_serves_without_the_socket_if_it_cannot_have_it(tmp_path):
    (tmp_path / "s.shm").write_text("mine")
    for path in tmp_path / "s", f"{tmp_path}/".ljust(105, "x"):
        with serving(path) as running, User(running.address) as user:
            assert "without shared memory" in running.log()
            user.put(1, noise(5))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
