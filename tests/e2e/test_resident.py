"""Put, Get, Copy, List and Free on the host, from a stock client."""

import numpy as np
import pytest
from harness.daemon import Daemon
from harness.resident import ENTRY, Upload, User, failure, header, noise, tidy_user
from harness.stock import MIB, refusal, tensor, wait_until

BAD = ("INVALID_ARGUMENT", "BAD_REQUEST")
UNKNOWN = ("NOT_FOUND", "UNKNOWN_TENSOR")


@pytest.fixture(scope="module")
def server():
    with Daemon("--device", "cpu", "--memory", "64M") as running:
        yield running


@pytest.fixture
def user(server):
    with tidy_user(server.address) as client:
        yield client


@pytest.mark.parametrize(
    ("array", "chunk"),
    [
        (np.float32(2.5), MIB),
        (np.zeros((3, 0, 2), np.int16), MIB),
        (np.arange(24.0).reshape(2, 3, 4), 7),
        (noise(3 * MIB + 5), MIB),
        (noise(11 * MIB), 5 * MIB),
    ],
)
def test_what_goes_up_comes_back(user, array, chunk):
    info = user.put(1, array, chunk)
    assert (info.ref.handle, info.device, info.bytes) == (1, "cpu", array.nbytes)
    np.testing.assert_array_equal(user.get(1), array, strict=True)
    cpu = user.device()
    assert (cpu.resident_tensors, cpu.resident_bytes) == (1, array.nbytes)
    assert cpu.memory_used == array.nbytes + ENTRY


def test_the_first_message_may_bring_the_elements(user):
    data = noise(5 * MIB)
    user.upload({"keep": {"name": "data"}, **tensor(data)})
    user.upload({"keep": {"name": "few"}, **tensor(data[:3])}, {})
    user.upload(
        {"keep": {"name": "typed"}, "tensor": {"dtype": "i8", "shape": [2], "values": [1, -2]}}
    )
    user.upload(header("begun", 4, chunk=b"ab"), {"chunk": b"cd"})
    assert np.array_equal(user.get("data"), data)
    assert np.array_equal(user.get("few"), data[:3])
    assert user.get("typed").tolist() == [1, -2]
    assert user.get("begun").tobytes() == b"abcd"


@pytest.mark.parametrize(
    ("asked", "size", "sent"),
    [(0, 2 * MIB + 1, [MIB, MIB, 1]), (3, 7, [3, 3, 1]), (2**64 - 1, 17 * MIB, [16 * MIB, MIB])],
)
def test_get_sends_the_chunks_that_were_asked_for(user, asked, size, sent):
    user.put(1, noise(size))
    first, *rest = user.start_get(1, chunk_bytes=asked)
    assert (first.info.bytes, first.chunk) == (size, b"")
    assert [len(reply.chunk) for reply in rest] == sent
    assert not any(reply.HasField("info") for reply in rest)


def test_chunks_and_pages_stay_under_a_small_message_limit():
    with Daemon("--device", "cpu", "--max-message", "1K") as small, User(small.address) as user:
        names = [f"{i:0255}" for i in range(5)]
        for name in names:
            user.put(name, noise(5000), 500)
        assert max(reply.ByteSize() for reply in user.start_get(names[0])) <= 1024
        assert user.ask("List").ByteSize() <= 1024
        assert user.listing() == names
        assert failure(user.put, 1, noise(5000))[:2] == ("RESOURCE_EXHAUSTED", "TOO_LARGE")


@pytest.mark.parametrize(
    ("messages", "words"),
    [
        ([header(1, 2 * MIB), {"chunk": bytes(MIB)}], "stopped short: u8[2097152] needs 2097152"),
        ([header("w", 4)], "and 0 have come"),
        ([header("w", 4), {"chunk": b"abc"}, {"chunk": b"de"}], "runs past its length"),
        ([{"keep": {"handle": 1}, **tensor(noise(99))}, {"chunk": b"x"}], "and 100 have come"),
        ([header(1, 0), {"chunk": b"x"}], "runs past its length"),
        ([{"keep": {"handle": 1}, **tensor(noise(4)), "chunk": b"x"}], "more than one"),
        ([header(1, 4), header(2, 4)], "only the first message"),
        ([{"chunk": b"x"}], "needs keep and tensor"),
        ([header({}, 0)], "needs a name, or a handle"),
        ([header("a/b", 0)], "has a '/'"),
        ([header("a\nb", 0)], r"'a\x0ab' has a control character"),
        ([header("a\x9b", 0)], "control character"),
        ([header("n" * 256, 0)], "the limit is 255"),
        ([header(1, -1)], "negative"),
        ([{"keep": {"handle": 1}, "tensor": {"dtype": "f31"}}], "f31"),
        (
            [{"keep": {"handle": 1}, "tensor": {"dtype": "f64", "shape": [2**62]}}],
            "overflows 64 bits",
        ),
        ([{"keep": {"handle": 1}, "tensor": {"dtype": "f32", "data": b"x"}}], "needs 4 bytes"),
    ],
)
def test_a_bad_upload_leaves_nothing(user, messages, words):
    user.put("w", noise(10))
    before = user.used()
    code, reason, message = refusal(user.start_put(messages))
    assert (code, reason) == BAD
    assert words in message
    assert (user.used(), user.listing()) == (before, ["w"])
    assert np.array_equal(user.get("w"), noise(10))


def test_an_upload_of_no_messages_or_to_no_device_is_refused(user):
    assert failure(user.upload)[:2] == ("INVALID_ARGUMENT", "MALFORMED")
    assert failure(user.put, 1, noise(1), device="cuda")[1] == "NO_DEVICE"


@pytest.mark.parametrize("sent", [MIB, 2 * MIB])
@pytest.mark.parametrize("how", ["cancel", "hang up"])
def test_memory_is_reserved_first_and_comes_back_from_an_upload_that_is_cut_off(user, how, sent):
    with User(user.address, None, user.session) as other:
        upload = Upload(other, header(1, 2 * MIB), {"chunk": bytes(sent)})
        wait_until(lambda: user.used() == 2 * MIB + ENTRY, "the reservation")
        assert user.listing() == []
        if how == "cancel":
            upload.future.cancel()
    wait_until(lambda: user.used() == 0, "the refund")
    assert user.listing() == []


def test_a_full_device_refuses_at_the_first_message(user):
    user.put(1, noise(40 * MIB))
    before = user.used()
    assert refusal(Upload(user, header(2, 30 * MIB)).future)[1] == "OUT_OF_MEMORY"
    _, reason, message = refusal(Upload(user, header(2, 5 << 30)).future)
    assert reason == "TOO_LARGE"
    assert "u8[5368709120]: needs 5 GiB of host memory, and the limit is 64 MiB" in message
    assert user.used() == before
    user.free(1)
    user.put(2, noise(30 * MIB))


def test_empty_tensors_are_not_free_of_charge():
    with Daemon("--device", "cpu", "--memory", "4K") as small, User(small.address) as user:
        for handle in range(1, 4096 // ENTRY + 1):
            user.put(handle, noise(0))
        assert failure(user.put, "more", noise(0))[1] == "OUT_OF_MEMORY"
        assert failure(user.copy, 1, "more")[1] == "OUT_OF_MEMORY"
        assert (user.used(), user.device().resident_tensors) == (4096, 8)


def test_a_handle_is_stored_once(user):
    slow = Upload(user, header({"handle": 1, "name": "late"}, 2), {"chunk": b"no"})
    wait_until(user.used, "the reservation")
    user.put(1, noise(5))
    taken = ("ALREADY_EXISTS", "HANDLE_IN_USE")
    assert failure(slow.end)[:2] == taken
    assert failure(user.put, 1, noise(6))[:2] == taken
    assert failure(user.copy, 99, 1)[:2] == taken
    assert (user.listing(), user.used()) == ([1], 5 + ENTRY)


def test_a_name_is_replaced_at_one_stroke_and_handles_keep_the_old_tensor(user):
    user.put({"handle": 1, "name": "wéight s"}, noise(100))
    assert user.device().resident_tensors == 1
    upload = Upload(user, header("wéight s", 4), {"chunk": b"ne"})
    assert np.array_equal(user.get("wéight s"), noise(100))
    upload.send(chunk=b"w!")
    upload.end()
    assert user.get("wéight s").tobytes() == b"new!"
    assert np.array_equal(user.get(1), noise(100))


def test_a_copy_on_one_device_shares_the_memory(user):
    user.put(1, noise(MIB))
    assert user.copy(1, "w").ref.name == "w"
    user.copy("w", 2, device="cpu")
    assert user.copy(2, device="cpu").ref.handle == 2
    cpu = user.device()
    assert (cpu.resident_tensors, cpu.resident_bytes, cpu.memory_used) == (1, MIB, MIB + 3 * ENTRY)
    user.free(1, "w")
    assert np.array_equal(user.get(2), noise(MIB))


def test_unknown_tensors_are_named(user):
    user.put(1, noise(1))
    assert failure(user.get, "w") == (*UNKNOWN, "there is no tensor named 'w'")
    assert failure(user.get, 2)[2].startswith("the session has no handle 2")
    assert failure(user.copy, 2, 3)[:2] == UNKNOWN
    assert failure(user.get, {})[:2] == failure(user.get, {"handle": 1, "name": "w"})[:2] == BAD
    with User(user.address) as other:
        assert failure(other.get, 1)[:2] == UNKNOWN


def test_free_is_all_or_nothing(user):
    user.put({"handle": 1, "name": "w"}, noise(1))
    assert failure(user.free, 1, "w", 2)[:2] == UNKNOWN
    assert user.listing() == ["w", 1]
    user.free(1, 1, "w", *range(2, 60000), missing_ok=True)
    assert user.listing() == []


def test_freeing_a_tensor_does_not_disturb_its_download(user):
    data = noise(48 * MIB)
    user.put(1, data)
    with User(user.address, None, user.session) as reader:
        replies = reader.start_get(1)
        next(replies)
        user.free(1)
        assert user.device().resident_bytes == 0
        assert b"".join(reply.chunk for reply in replies) == data.tobytes()


def test_a_download_that_is_cancelled_lets_go(user):
    user.put(1, noise(48 * MIB))
    replies = user.start_get(1)
    next(replies)
    replies.cancel()


def test_list_pages_through_names_and_then_handles(user):
    user.put(2**64 - 1, np.zeros((2, 3), np.float16))
    names = [f"{group}.{i}" for group in "bac" for i in range(400)]
    for key in (*names, 10, 9):
        user.copy(2**64 - 1, key)
    assert user.listing() == [*sorted(names), 9, 10, 2**64 - 1]
    assert user.listing(prefix="b.39") == ["b.39", *(f"b.39{i}" for i in range(10))]
    assert user.listing(prefix="d") == []

    page = user.ask("List")
    info = page.tensors[-1]
    assert len(page.tensors) == 1000
    assert (info.dtype, info.shape, info.device, info.bytes) == ("f16", [2, 3], "cpu", 12)
    user.free(info.ref.name)
    assert (
        user.ask("List", page_token=page.next_page_token).tensors[0].ref.name == sorted(names)[1000]
    )
    assert failure(user.ask, "List", page_token="h1x")[:2] == BAD


def test_a_drain_lets_an_upload_finish_and_exits_with_tensors_resident():
    with Daemon("--device", "cpu") as draining, User(draining.address) as user:
        user.put({"handle": 1, "name": "w"}, noise(MIB))
        upload = Upload(user, header(2, MIB))
        wait_until(lambda: user.used() > 2 * MIB, "the reservation")
        draining.process.terminate()
        wait_until(lambda: "draining" in draining.log(), "the drain")
        assert failure(user.get, 1)[1] == failure(user.ask, "OpenSession")[1] == "DRAINING"
        user.ask("RenewSession")
        upload.send(chunk=bytes(MIB))
        assert upload.end().bytes == MIB
        assert draining.process.wait(30) == 0


def test_a_stop_cuts_off_stalled_transfers():
    flags = ("--device", "cpu", "--drain-timeout", "50ms")
    with Daemon(*flags) as stopping, User(stopping.address) as user:
        user.put(1, noise(48 * MIB))
        upload, replies = Upload(user, header(2, MIB)), user.start_get(1)
        next(replies)
        wait_until(lambda: user.used() > 49 * MIB, "the reservation")
        assert stopping.stop() == 0
        assert refusal(upload.future)[0] == "UNAVAILABLE"
