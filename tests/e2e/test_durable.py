"""Durable tensors: what a restart brings back, and that disk and memory agree."""

import hashlib
import os
import random
import resource
import shutil
import stat
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon
from harness.marks import plain_build_only
from harness.programs import Pipe, Runner, at, keep, node, program
from harness.puppet import Puppet
from harness.resident import Upload, User, failure, header, noise, ref
from harness.stock import MIB, array_of, process_mib, tensor, wait_until
from harness.team import Member, file_of
from harness.tenants import SharedDaemon
from harness.tensorctl import NUMPY_DTYPES, Tensorctl
from safetensors import safe_open

MISSING = ("NOT_FOUND", "UNKNOWN_TENSOR")


@pytest.fixture
def state(tmp_path):
    return tmp_path / "new" / "state"


@contextmanager
def serving(state, *flags, **options):
    flags = flags if "env" in options else ("--device", "cpu", *flags)
    with Daemon("--state-dir", state, *flags, **options) as daemon, Runner(daemon.address) as user:
        yield daemon, user


def files(state):
    return set((state / "tensors").iterdir())


def snapshot(folder):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in folder.rglob("*")}


def infos(user):
    return {info.ref.name: info for info in user.ask("List").tensors}


def same(a, b):
    return (a.dtype, a.shape, a.tobytes()) == (b.dtype, b.shape, b.tobytes())


def test_any_name_and_shape_comes_back_and_opens_as_safetensors(state):
    names = ["w", "W", ".", "..", "-rf", "__metadata__", 'a"b\\c %s', "é" * 127 + "x", '"' * 255]
    arrays = [np.arange(6).astype(t).reshape(2, 3) for t in ("f4", "f2", "i8", "u1", "?", "u8")]
    arrays += [np.array(2.5), np.zeros((0, 3), "i2"), noise(9 * MIB + 1)]
    kept = dict(zip(names, arrays, strict=True))
    with serving(state) as (_, user):
        for name, array in kept.items():
            assert user.put(name, array, durable=True).durable
        assert not user.put("plain", noise(4)).durable
    assert files(state) == {file_of(state, name) for name in kept}
    for name, array in kept.items():
        path = file_of(state, name)
        with safe_open(path, "np") as file:
            (key,) = file.keys()
            assert same(file.get_tensor(key), array)
            assert file.metadata()["name"] == name
            assert file.metadata()["sha256"] == hashlib.sha256(path.read_bytes()[99:]).hexdigest()
    for path in (state.parent, state, *state.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600)
    with serving(state) as (_, user):
        assert {name: info.durable for name, info in infos(user).items()} == dict.fromkeys(
            kept, True
        )
        assert all(same(user.get(name), array) for name, array in kept.items())


def test_every_dtype_comes_back_from_a_moved_or_partly_restored_folder(state, tmp_path):
    kept = {
        f"{name} {shape}": np.ones(shape, dtype)
        for name, dtype in NUMPY_DTYPES.items()
        for shape in [(), (2, 0), (3,)]
    }
    with serving(state) as (daemon, _), tensord.connect(daemon.address) as td:
        for name, array in kept.items():
            td.put(array, name, durable=True)
    moved = state.rename(tmp_path / "moved")
    with serving(moved) as (daemon, _), tensord.connect(daemon.address) as td:
        assert all(same(td.get(name), array) for name, array in kept.items())
    (state / "tensors").mkdir(parents=True)
    shutil.copy(file_of(moved, "bf16 ()"), state / "tensors")
    with serving(state) as (_, user):
        assert user.listing() == ["bf16 ()"]


def test_a_former_tenant_is_shown_as_such_and_its_tensors_can_be_handed_on(state):
    with serving(state) as (_, user):
        user.put("w", noise(5), durable=True)
    flags = ("--device", "cpu", "--state-dir", state)
    with SharedDaemon({"ann": {"admin": True}}, *flags) as daemon:
        ann, ctl = (
            Member(daemon, "ann"),
            Tensorctl(daemon.address, TENSORD_TOKEN=daemon.tokens["ann"]),
        )
        shown = {each.name: (each.removed, each.admin) for each in ann.status().tenants}
        assert shown == {"anonymous": (True, False), "ann": (False, True)}
        assert "anonymous not configured" in ctl("status")
        assert ann.listing() == []
        ctl("put", "w", file_of(state, "w"), "--durable")
        assert same(ann.get("w"), noise(5))
        assert daemon.reload({"ann": {"admin": True}, "anonymous": {}})
        assert not any(each.removed for each in ann.status().tenants)


def test_every_way_to_replace_or_free_a_name_reaches_the_disk(state):
    old, new = noise(8), noise(9)
    with serving(state) as (_, user):
        for name in ("put", "copy", "call", "free", "free too", "again", "stays"):
            user.put(name, old, durable=True)
        user.put({"name": "put", "handle": 1}, new)
        user.copy(1, "copy")
        user.ask("Call", op="abs", inputs=[tensor(new)], keep=ref("call"))
        assert failure(user.free, "stays", "unknown")[:2] == MISSING
        assert failure(user.copy, 1, {"name": "stays", "handle": 1})[1] == "HANDLE_IN_USE"
        user.free("free", "free too", "free")
        user.put("again", new, durable=True)
        assert user.copy(1, "made", durable=True).durable
        assert not user.copy("made", 2).durable
        assert all(same(user.get(name), new) for name in ("put", "copy", "call", "again"))
        assert files(state) == {file_of(state, name) for name in ("again", "made", "stays")}
    with serving(state) as (_, user):
        assert user.listing() == ["again", "made", "stays"]
        assert [user.get(name).size for name in user.listing()] == [9, 9, 8]


def test_a_stream_goes_on_in_order_after_replacing_a_durable_name(state):
    with serving(state) as (_, user):
        user.put("w", np.arange(3), durable=True)
        pipe = Pipe(user)
        step = program([at("w"), 1], node("add", 0, 1), outputs=[keep(2, "w"), 2])
        pipe.send(step, step)
        assert [array_of(each.reply.outputs[1]).tolist() for each in pipe.end()] == [
            [1, 2, 3],
            [2, 3, 4],
        ]
        assert files(state) == set()


def test_disk_and_memory_agree_after_races_over_one_name(state):
    def act(choice, value):
        if choice == "free":
            user.free("w", missing_ok=True)
        elif choice == "call":
            user.ask("Call", op="abs", inputs=[tensor(value)], keep=ref("w"))
        else:
            user.put("w", value, durable=choice == "durable")

    draw = random.Random(1)
    with serving(state) as (_, user), ThreadPoolExecutor(4) as pool:
        for turn in range(60):
            choices = draw.choices(["durable", "durable", "plain", "call", "free"], k=4)
            list(pool.map(act, choices, [np.full(64, 4 * turn + i) for i in range(4)]))
            info = infos(user).get("w")
            assert files(state) == ({file_of(state, "w")} if info and info.durable else set())
            if files(state):
                assert file_of(state, "w").read_bytes().endswith(user.get("w").tobytes())


def test_what_cannot_be_durable_is_refused(daemon, state):
    with User(daemon.address) as user:
        code, _, message = failure(user.put, "w", noise(1), durable=True)
        assert code == "FAILED_PRECONDITION"
        assert "--state-dir" in message
    with serving(state) as (_, user):
        assert "needs a name" in failure(user.put, 1, noise(1), durable=True)[2]
        late = header("w", 1), {"chunk": b"x", "durable": True}
        assert "only the first message" in failure(user.upload, *late)[2]
        cut_off = Upload(user, header("w", 2, durable=True), {"chunk": b"x"})
        assert "stopped short" in failure(cut_off.end)[2]
        assert (user.listing(), files(state)) == ([], set())


def test_a_write_that_fails_keeps_the_old_value(state):
    with serving(state) as (daemon, user):
        user.put("w", noise(100), durable=True)
        used = user.used()
        resource.prlimit(daemon.process.pid, resource.RLIMIT_FSIZE, (MIB, MIB))
        code, reason, message = failure(user.put, "w", noise(6 * MIB), durable=True)
        assert (code, reason) == ("RESOURCE_EXHAUSTED", "DISK")
        assert message == "'w': cannot write to the state folder: File too large"
        assert message in daemon.log()
        assert (user.used(), files(state)) == (used, {file_of(state, "w")})
        assert same(user.get("w"), noise(100))
        user.put("other", noise(5), durable=True)
    with serving(state) as (_, user):
        assert same(user.get("w"), noise(100))


@pytest.mark.parametrize(
    ("mark", "complaint"),
    [("tensord state format 2\n", "format 2, from a later"), ("A4\n", "says 'A4")],
)
def test_a_folder_of_another_format_is_refused_untouched(tmp_path, mark, complaint):
    (tmp_path / "tensors").mkdir()
    (tmp_path / "tensors" / "1.tensord-partial").write_text("theirs")
    (tmp_path / "format").write_text(mark)
    before = snapshot(tmp_path)
    with pytest.raises(RuntimeError, match=complaint):
        Daemon("--device", "cpu", "--state-dir", tmp_path)
    assert snapshot(tmp_path) == before


def test_a_second_daemon_is_refused(state):
    with serving(state) as (_, user):
        with pytest.raises(RuntimeError, match="another tensord is using it"):
            Daemon("--device", "cpu", "--state-dir", state)
        assert user.put("w", noise(1), durable=True).durable


def test_damaged_and_foreign_files_are_logged_and_kept(state):
    harms = {
        "flipped": (lambda b: b[:-1] + bytes([b[-1] ^ 1]), "checksum does not match"),
        "retyped": (lambda b: b.replace(b'"U8"', b'"I8"'), "checksum does not match"),
        "short": (lambda b: b[:-1], "its header says"),
        "long": (lambda b: b + b"\n", "its header says"),
        "empty": (lambda b: b"", "cut short"),
        "zeroed": (lambda b: bytes(len(b)), "does not begin as"),
        "garbled": (lambda b: b.replace(b"shape", b'sh"pe'), "header is damaged"),
        "swapped": (lambda _: file_of(state, "good").read_bytes(), "has another name"),
    }
    with serving(state) as (_, user):
        for name in ("good", *harms):
            user.put(name, noise(100), durable=True)
    causes = {file_of(state, name): cause for name, (_, cause) in harms.items()}
    for name, (harm, _) in harms.items():
        file_of(state, name).write_bytes(harm(file_of(state, name).read_bytes()))
    os.mkfifo(state / "tensors" / "pipe")
    (state / "tensors" / "folder").mkdir()
    causes |= dict.fromkeys([state / "tensors" / n for n in ("pipe", "folder")], "not a regular")
    before = snapshot(state)
    with serving(state) as (daemon, user):
        assert user.listing() == ["good"]
        assert same(user.get("good"), noise(100))
        for path, cause in causes.items():
            assert any(str(path) in line and cause in line for line in daemon.log().splitlines())
        assert snapshot(state) == before
        user.put("flipped", noise(3), durable=True)
    path = file_of(state, "flipped")
    assert path.with_name(path.name + ".damaged-1").read_bytes() == before[path][1]


def test_a_tensor_that_no_longer_fits_waits_on_disk(state):
    with serving(state) as (_, user):
        for name in ("freed", "replaced", "waits"):
            user.put(name, noise(3 * MIB), durable=True)
        user.put("small", noise(7), durable=True)
    with serving(state, "--memory", "2M") as (daemon, user):
        assert "'waits' of tenant anonymous is not loaded" in daemon.log()
        assert "--memory" in daemon.log()
        assert [info.device for info in infos(user).values()] == ["disk", "disk", "cpu", "disk"]
        assert "on disk but not loaded" in failure(user.get, "waits")[2]
        assert same(user.get("small"), noise(7))
        user.free("freed")
        user.put("replaced", noise(1))
    with serving(state) as (_, user):
        assert user.listing() == ["small", "waits"]
        assert same(user.get("waits"), noise(3 * MIB))


def test_a_tensor_returns_to_its_gpu_or_else_to_the_host(state, tmp_path):
    gpus, weights = Puppet(tmp_path).env, noise(9 * MIB)
    with serving(state, env=gpus) as (_, user):
        user.put("w", weights, device="cuda:1", durable=True)
    with serving(state) as (daemon, user):
        assert "in host memory, since cuda:1 is not there" in daemon.log()
        assert infos(user)["w"].device == "cpu"
        assert same(user.get("w"), weights)
    with serving(state, env=gpus) as (_, user):
        assert infos(user)["w"].device == "cuda:1"
        assert user.copy("w", device="cuda:0").durable
        assert infos(user)["w"].durable
        assert same(user.get("w"), weights)


def test_tenants_keep_their_own_files_within_max_durable(state):
    flags = ("--device", "cpu", "--state-dir", state)
    with SharedDaemon({"ann": {"max_durable": "10K"}, "Ann": {}}, *flags) as daemon:
        ann, other = Member(daemon, "ann"), Member(daemon, "Ann")
        other.put("w", noise(20000), durable=True)
        for _ in range(2):
            ann.put("w", noise(6000), durable=True, shared=True)
        assert ann.own().durable_bytes == file_of(state, "w", "ann").stat().st_size
        _, reason, message = failure(ann.put, "v", noise(6000), durable=True)
        assert reason == "QUOTA"
        assert "10 KiB (max_durable)" in message
        assert failure(ann.copy, "w", "v", durable=True)[1] == "QUOTA"
        assert failure(ann.put, "w", noise(20000), durable=True)[1] == "TOO_LARGE"
    with SharedDaemon({"Ann": {}}, *flags) as daemon:
        other = Member(daemon, "Ann")
        assert "the tenant is not configured" in daemon.log()
        assert (other.listing(), other.get("w").size) == (["w"], 20000)
        assert failure(other.get, "ann/w")[:2] == MISSING
        assert daemon.reload({"ann": {}, "Ann": {}})
        wait_until(lambda: infos(other)["ann/w"].device == "cpu", "the tensor to be loaded")
        assert same(other.get("ann/w"), noise(6000))
        ann = Member(daemon, "ann")
        ann.free("w")
        assert (ann.own().durable_bytes, files(state)) == (0, {file_of(state, "w", "Ann")})


@plain_build_only
def test_a_large_tensor_is_held_once(state):
    size = 96
    with serving(state) as (daemon, user):
        fresh = process_mib(daemon.process.pid)
        user.put("w", np.ones(size * MIB, "u1"), durable=True)
        assert process_mib(daemon.process.pid, "VmHWM") < fresh + 1.5 * size
    with serving(state) as (daemon, user):
        assert user.device().resident_bytes == size * MIB
        assert process_mib(daemon.process.pid, "VmHWM") < fresh + 1.5 * size
