"""Complex numbers in tensorctl, in files, on the wire and across a restart."""

import grpc
import numpy as np
import pytest
import safetensors.numpy
import tensord
from harness.daemon import Daemon
from harness.mock import Mock
from harness.stock import CALL, pb, refusal, request
from harness.tensorctl import Tensorctl, assert_same

Z = np.arange(24).reshape(2, 3, 4) * (1 - 0.5j)
inf, nan = np.inf, np.nan


@pytest.fixture
def ctl(daemon, tmp_path):
    return Tensorctl(daemon.address, tmp_path)


@pytest.mark.parametrize("code", ["c8", "c16"])
def test_they_print_as_numpy_prints_them(tmp_path, code):
    if code == "c8" and np.lib.NumpyVersion(np.__version__) < "2.3.0":
        pytest.skip("NumPy before 2.3 goes over to exponents at other magnitudes")
    rng = np.random.default_rng(7411)
    samples = [Z, Z[:0], rng.uniform(-2, 2, (40, 30, 2)).view("c16")[..., 0]]
    samples.append(np.frombuffer(rng.bytes(320), code))
    for part in (0.0, -0.0, 0.25, -3, 1e-5, 1e6, 1e16, inf, -inf, nan):
        for z in (complex(part, 1.5), complex(2, part), complex(part, part)):
            samples += [z, [z, 1 - 2.125j]]
    arrays = [np.asarray(each, code) for each in samples]
    np.savez(tmp_path / "all.npz", *arrays)
    with Mock() as mock:
        inputs = [f"all.npz:arr_{i}" for i in range(len(arrays))]
        printed = Tensorctl(mock.address, tmp_path)("run", "echo", *inputs)
    name = f"c{8 * arrays[0].itemsize}"
    results = f"\n{printed}".removesuffix("\n").split(f"\n{name} ")[1:]
    for array, result in zip(arrays, results, strict=True):
        assert result == f"{list(array.shape)}".replace(" ", "") + f"\n{array!s}"


def test_literals_and_json_read_each_other(ctl):
    got = ctl.json("run", "conj", "[1+2j, -0.5J, 3, nan-infj, 1e-3+1e+20j]")
    values = ["1-2j", "0+0.5j", "3-0j", "nan+infj", "0.001-1e+20j"]
    assert got == {"dtype": "c128", "shape": [5], "values": values}
    assert ctl.json("run", "reshape", str(values).replace("'", '"'), "shape=5") == got
    assert ctl("run", "mul", "f32:[1,2]", "-2j") == "c64 [2]\n[0.-2.j 0.-4.j]\n"
    assert ctl.json("run", "sqrt", "-4-0j")["values"] == ["0-2j"]
    assert ctl.json("run", "negative", "-0+1j")["values"] == ["0-1j"]
    assert ctl("eval", "a * (1 + 2j) ** 2 - -1j / 2", "a=c64:1j") == "c64 []\n(-4-2.5j)\n"


def test_a_weak_scalar_keeps_the_signs_of_its_zeros(ctl):
    for number in ("-0+1j", "1-0j"):
        assert ctl.json("run", "reshape", number, "shape=1")["values"] == [number]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("run", "abs", "f32:[1j]"), "0+1j is complex, and f32 is real"),
        (("run", "abs", "[1+2]"), "expected ',' or ']'"),
        (("run", "sum", "[1]", "axis=0j"), "'axis' cannot hold a complex number"),
        (("eval", "a + 1j % 2", "a=[1]"), "complex numbers have no %"),
        (("eval", "a[0j]", "a=[1]"), "only integers"),
        (("run", "conj", "[1j]", "-o", "z.safetensors"), "no dtype for c128; write .npy"),
    ],
)
def test_a_mistake_is_named(ctl, words, message):
    with ctl.start(*words) as process:
        assert message in process.communicate(timeout=120)[1].decode()
    assert process.returncode in (1, 2)


def test_files_in_any_order(ctl, tmp_path):
    for code, order in (("<c8", "C"), (">c8", "F"), (">c16", "C"), ("<c16", "F")):
        z = Z.astype(code, order)
        np.save(tmp_path / "z.npy", z)
        ctl("run", "conj", "z.npy", "-o", "out.npy")
        assert_same(np.load(tmp_path / "out.npy"), z.conj(), code)
    safetensors.numpy.save_file({"z": Z.astype("c8")}, tmp_path / "z.safetensors")
    ctl("run", "conj", "z.safetensors", "-o", "out.safetensors")
    (got,) = safetensors.numpy.load_file(tmp_path / "out.safetensors").values()
    assert_same(got, Z.astype("c8").conj())


def test_bench_checks_them(ctl):
    for op in ("div", "tanh", "sum"):
        ctl("bench", op, "--dtype", "c64", "--shape", "100", "--requests", "20", "--warmup", "0")


def test_the_lists_hold_the_parts_in_turn(daemon):
    x = {"tensor": {"dtype": "complex64", "shape": [2], "values": [1, 2, 3, 4]}}
    i = {"scalar": {"complex_value": {"imag": 1}}}
    with grpc.insecure_channel(daemon.address) as channel:
        call = channel.unary_unary(CALL, response_deserializer=pb.CallReply.FromString)
        (got,) = call(request("mul", x, i, as_values=True)).outputs
        assert (got.dtype, list(got.values)) == ("c64", [-2, 1, -4, 3])
        x["tensor"]["values"] = [1, 2]
        message = refusal(call.future(request("conj", x)))[2]
        assert "needs 4 values, real and imaginary in turn" in message


def test_they_stay_resident_and_durable(tmp_path):
    kept = {"narrow": Z.astype(">c8").T, "wide": np.resize(Z, 700_001), "one": np.array(1j)}
    flags = ("--device", "cpu", "--state-dir", tmp_path / "state")
    with Daemon(*flags) as daemon, tensord.connect(daemon.address) as td:
        for name, z in kept.items():
            td.put(z, name, durable=True)
        assert td.call("sqrt", complex(-4, -0.0)) == -2j
        assert complex((td.put(Z) * 2j).sum()) == (Z * 2j).sum()
    with Daemon(*flags) as daemon, tensord.connect(daemon.address) as td:
        for name, z in kept.items():
            assert_same(td.get(name), z, name)
