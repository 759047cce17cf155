"""tensorctl reads files that NumPy and safetensors really wrote, and they read its outputs."""

import gzip
import io
import json
import pickle
import resource
import stat
import struct
import zipfile

import numpy as np
import pytest
import safetensors.numpy
from harness.daemon import Daemon
from harness.mock import Mock
from harness.tensorctl import NUMPY_DTYPES, Tensorctl, assert_same, sent_arrays

A = np.arange(24, dtype=np.float32).reshape(2, 3, 4) - 5
B = np.array([7, -8], np.int16)
EVERY_DTYPE = {name: np.abs(A).astype(dtype) for name, dtype in NUMPY_DTYPES.items()}
IN_NUMPY = {name: array for name, array in EVERY_DTYPE.items() if name != "bf16"}


@pytest.fixture
def mock():
    with Mock() as running:
        yield running


@pytest.fixture
def ctl(mock, tmp_path):
    return Tensorctl(mock.address, tmp_path)


def written(write, *arguments, **options):
    stream = io.BytesIO()
    write(stream, *arguments, **options)
    return stream.getvalue()


def npy(array, version=None):
    return written(np.lib.format.write_array, array, version)


def zipped(members, **options):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", **options) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def with_header(header, data):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@pytest.fixture
def check(ctl, mock, tmp_path):
    """Takes rows of (FILE[:KEY], content, array), and sees that each arrives as its array."""

    def run(rows):
        for word, content, _ in rows:
            (tmp_path / word.split(":")[0]).write_bytes(content)
        ctl("run", "echo", *(word for word, _, _ in rows))
        for got, (word, _, want) in zip(sent_arrays(mock), rows, strict=True):
            assert_same(got, want, word)

    return run


def test_npy(check):
    arrays = dict(IN_NUMPY, rank0=np.array(2.5), empty=np.zeros((3, 0)), rank16=np.ones((1,) * 16))
    for shape in [(1, 5), (33, 65), (2, 3, 4), (3, 1, 4, 5, 2), (0, 2)]:
        for dtype in ("u1", ">i2", "<f4", ">f8"):
            array = np.arange(np.prod(shape)).reshape(shape).astype(dtype, order="F")
            arrays[f"fortran{shape}{dtype}"] = array
    for name, array in IN_NUMPY.items():
        arrays[f"big-{name}"] = array.astype(array.dtype.newbyteorder(">"))
    rows = [(f"{name}.npy", npy(array), array) for name, array in arrays.items()]
    check(rows + [(f"v{major}.npy", npy(A, (major, 0)), A) for major in (1, 2, 3)])


def test_npz(check, monkeypatch):
    arrays = dict(IN_NUMPY, rank0=np.array(3), fortran=A.T, **{"größe/x:0": B})
    arrays["long"] = np.arange(300_000)
    files = {"stored": written(np.savez, **arrays)}
    files["deflated"] = written(np.savez_compressed, **arrays)
    # zipfile then writes what it would for an archive of more than 4 GiB.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1)
    files["zip64"] = written(np.savez_compressed, **arrays)
    monkeypatch.undo()
    assert b"PK\6\6" in files["zip64"]
    rows = [(f"{name}.npz:{key}", files[name], arrays[key]) for name in files for key in arrays]
    mixed = written(np.savez, names=np.array([{}]), a=A)
    finder = zipped({"a.npy": npy(A), "__MACOSX/._a.npy": b"\0\5\26\7"})
    rows += [("one.npz", written(np.savez, A), A), ("mixed.npz:a", mixed, A), ("f.zip", finder, A)]
    check(rows)


def test_safetensors(check):
    arrays = dict(EVERY_DTYPE, rank0=np.array(3), empty=np.zeros((0, 2)), **{"größe.0:w": B})
    content = safetensors.numpy.save(arrays, metadata={"format": "np", "note": "a\0b"})
    rows = [(f"all.safetensors:{key}", content, array) for key, array in arrays.items()]
    header = {
        "flag": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
        "a": {"dtype": "F32", "shape": A.shape, "data_offsets": [1, 1 + A.nbytes]},
    }
    for padding in range(4):
        unaligned = with_header(json.dumps(header).encode() + b" " * padding, b"\1" + A.tobytes())
        assert_same(safetensors.numpy.load(unaligned)["a"], A)
        rows.append((f"unaligned{padding}.safetensors:a", unaligned, A))
    check(rows)


FORMATS = {
    "npy": npy(A),
    "npz": written(np.savez_compressed, a=A),
    "safetensors": safetensors.numpy.save({"a": A}),
}


def test_content_decides_and_not_the_name(check):
    names = ["{}", "{}.npy", "{}.npz", "{}.safetensors", "{} é.TXT", "lr={}", "@{}"]
    check([(name.format(kind), FORMATS[kind], A) for name in names for kind in FORMATS])


@pytest.mark.parametrize("kind", FORMATS)
def test_a_pipe(ctl, mock, kind):
    ctl("run", "echo", "-" if kind == "npy" else "-:a", feed=FORMATS[kind])
    assert_same(sent_arrays(mock)[0], A)


@pytest.mark.parametrize(
    "save", [lambda arrays: written(np.savez, **arrays), safetensors.numpy.save]
)
def test_several_tensors_need_a_key(ctl, tmp_path, save):
    keys = [f"layer.{i}.weight" for i in range(200)]
    (tmp_path / "model").write_bytes(save(dict.fromkeys(keys, B)))
    err = ctl.fails("run", "echo", "model")
    assert set(keys) <= set(err.split()) and "name one as FILE:KEY" in err
    assert "nearest key is 'layer.17.weight'" in ctl.fails("run", "echo", "model:layer.17.wieght")


def flipped(content, offset):
    return content[:offset] + bytes([content[offset] ^ 1]) + content[offset + 1 :]


HUGE = {"descr": "<f4", "fortran_order": False, "shape": (2**40,)}
BAD_FILES = {
    "it is empty": b"",
    "pickled Python objects": npy(np.array([{}])),
    "tensor 'a': its dtype is '|O'": written(np.savez, a=np.array([{}])),
    "a Python pickle": pickle.dumps(A),
    "a PyTorch checkpoint": zipped({"model/data.pkl": pickle.dumps({}), "model/data/0": b""}),
    "complex numbers of an unsupported width": npy(A.astype(np.clongdouble)),
    "strings": npy(np.array(["a"])),
    "structured dtype": npy(np.zeros(2, [("x", "f4")])),
    "how numpy.save writes bfloat16": npy(EVERY_DTYPE["bf16"]),
    "rank 17": npy(np.ones((1,) * 17)),
    "cut off: it has 223 bytes, and its data ends at byte 224": FORMATS["npy"][:-1],
    "cut off: it has 128 bytes": written(np.lib.format.write_array_header_1_0, HUGE),
    "cut off or damaged": FORMATS["npz"][:-30],
    "cut off: it has 20 bytes, and its header": FORMATS["safetensors"][:20],
    "tensor 'a': it is cut off": FORMATS["safetensors"][:-1],
    "saved to twice": npy(A) + npy(B),
    "CRC": flipped(written(np.savez, a=A), 200),
    "'F8_E4M3' is not supported": with_header(
        {"a": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1]}}, b"\0"
    ),
    "no .npy member": zipped({"xl/workbook.xml": b""}),
    "compressed with gzip": gzip.compress(npy(A)),
    "a text file": written(np.savetxt, B),
    "Git LFS pointer": b"version https://git-lfs.github.com/spec/v1\n",
    "no known format": A.tobytes(),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_a_bad_file_is_named_with_its_cause(ctl, mock, tmp_path, cause):
    (tmp_path / "in.npy").write_bytes(BAD_FILES[cause])
    err = ctl.fails("run", "echo", "in.npy", "-o", "out.npy")
    assert err.startswith("tensorctl: in.npy: ") and cause in err
    assert not mock.received and not (tmp_path / "out.npy").exists()


def test_a_dry_run_reads_only_the_type(ctl, mock, tmp_path):
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.float32, (2**18, 2**18))
    ctl("run", "echo", "sparse.npy", "--dry-run")
    assert list(mock.received[0].call.inputs[0].tensor.shape) == [2**18, 2**18]


def test_a_tensor_over_the_daemons_memory(tmp_path):
    np.lib.format.open_memmap(tmp_path / "sparse.npy", "w+", np.float32, (2**18, 2**18))
    with Daemon("--device", "cpu", "--memory", "64M") as daemon:
        for words in ("run sum", "put w"):
            err = Tensorctl(daemon.address, tmp_path).fails(*words.split(), "sparse.npy")
            assert "RESOURCE_EXHAUSTED (TOO_LARGE)" in err and "64 MiB" in err


@pytest.mark.parametrize("array", [A, B, np.array(True), np.zeros((0, 3), np.float16)])
def test_outputs_are_what_numpy_and_safetensors_would_write(ctl, tmp_path, array):
    np.save(tmp_path / "in.npy", array)
    assert ctl("run", "echo", "in.npy", "-o", "out.npy").endswith("] written to out.npy\n")
    assert_same(np.load(tmp_path / "out.npy", mmap_mode="r" if array.size else None), array)
    assert ctl.json("run", "echo", "in.npy", "-o", "out.safetensors")["file"] == "out.safetensors"
    assert (tmp_path / "out.safetensors").read_bytes() == safetensors.numpy.save({"result": array})


def test_bf16_goes_to_safetensors_only(ctl, tmp_path):
    assert ".safetensors" in ctl.fails("run", "echo", "bf16:[1.5]", "-o", "out.npy")
    assert not list(tmp_path.iterdir())
    ctl("run", "echo", "bf16:[1.5]", "-o", "out.safetensors:w")
    saved = safetensors.numpy.load_file(tmp_path / "out.safetensors")
    assert_same(saved["w"], np.array([1.5], NUMPY_DTYPES["bf16"]))


def test_output_to_stdout_carries_nothing_else(ctl):
    out, _ = ctl.finish(ctl.start("run", "echo", "i16:[7,-8]", "-o", "-", "--format=safetensors"))
    assert out == safetensors.numpy.save({"result": B})


def test_an_output_may_be_an_input_and_keeps_its_link_and_mode(daemon, tmp_path):
    np.save(tmp_path / "a.npy", A)
    (tmp_path / "a.npy").chmod(0o640)
    (tmp_path / "link.npy").symlink_to("a.npy")
    Tensorctl(daemon.address, tmp_path)("run", "add", "a.npy", "a.npy", "-o", "link.npy")
    assert_same(np.load(tmp_path / "a.npy"), A + A)
    assert (tmp_path / "link.npy").is_symlink()
    assert stat.S_IMODE((tmp_path / "a.npy").stat().st_mode) == 0o640


@pytest.mark.parametrize("before", [{}, {"out.npy": b"precious"}])
def test_a_failure_leaves_the_folder_as_it_was(daemon, tmp_path, before):
    for name, content in before.items():
        (tmp_path / name).write_bytes(content)
    ctl = Tensorctl(daemon.address, tmp_path)
    assert "by zero" in ctl.fails("run", "floor_div", "[1]", "0", "-o", "out.npy")

    # The write stops after the header, as on a full disk.
    process = ctl.start("run", "relu", "-", "-o", "out.npy")
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (150, 150))
    _, err = ctl.finish(process, status=1, feed=npy(A))
    assert "out.npy: cannot write it: File too large" in err
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before
