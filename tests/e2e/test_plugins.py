"""Plugins, built outside the tree against the installed header."""

import os
import re
import shutil
import signal
import struct
import subprocess

import ml_dtypes
import numpy as np
import pytest
import tensord
from harness.daemon import BUILD, ROOT, TENSORD, Daemon
from harness.puppet import Puppet
from harness.stock import wait_until
from harness.tensorctl import Tensorctl, assert_same
from harness.web import HTTP, Metrics

MANUAL = (ROOT / "docs" / "plugins.md").read_text()
STANDIN = BUILD / "lib" / "tensord" / "libtensord_cuda_standin.so"
ON_STANDIN = {"TENSORD_CUDA_MODULE": str(STANDIN)}
STRICT = ("-pedantic", "-Wall", "-Wextra", "-Werror")
X, Y = np.random.default_rng(0).standard_normal((2, 37, 301)) * 2

needs_standin = pytest.mark.skipif(not STANDIN.exists(), reason="the CUDA module was not built")


def run(*command, cwd=None, **env):
    env = {**os.environ, **{name: str(value) for name, value in env.items()}}
    done = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def build(*command, **options):
    status, output = run(*command, **options)
    assert status == 0, output


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Has a copy of the example, built as out/example.so, and probe.so."""
    top = tmp_path_factory.mktemp("plugins") / "mine"
    shutil.copytree(ROOT / "deploy" / "plugin", top)
    build("cmake", "--install", BUILD / "kernels" / "plugin", "--prefix", top / "prefix")
    flags = " ".join(("-std=c99", *STRICT))
    build("cmake", "-B", "out", f"-DCMAKE_PREFIX_PATH={top}/prefix", cwd=top, CFLAGS=flags)
    build("cmake", "--build", "out", cwd=top)
    source = ROOT / "tests" / "e2e" / "probe_plugin.cc"
    flags = ("-std=c++11", *STRICT, "-fPIC", "-fvisibility=hidden", "-ffp-contract=off")
    build("c++", *flags, "-Iprefix/include", "-c", source, "-o", "probe.o", cwd=top)
    # With GCC 12 and Clang 14, a library that is linked so turns subnormals off as it loads.
    build("c++", "-shared", "-ffast-math", "probe.o", "-o", "probe.so", cwd=top)
    return top


@pytest.fixture(scope="module")
def both(folder):
    return ("--plugin", folder / "out" / "example.so", "--plugin", folder / "probe.so")


@pytest.fixture(scope="module")
def served(both):
    with Daemon(*HTTP, *both) as daemon:
        yield daemon


@pytest.fixture
def td(served):
    with tensord.connect(served.address) as client:
        yield client


@pytest.fixture
def ctl(served, tmp_path):
    return Tensorctl(served.address, tmp_path)


def huber(a, b, delta=1):
    apart = np.abs(a - b)
    return np.where(apart <= delta, apart * (apart / 2), delta * (apart - delta / 2))


def refusal(call, *arguments, **options):
    with pytest.raises(tensord.Error) as caught:
        call(*arguments, **options)
    return caught.value


def check_fused(td, dtype, device):
    x, y = X.astype(dtype), Y[0].astype(dtype)
    lazy = td.op("relu", td.op("example.huber", td.put(x) * 2, y, delta=1.5) - 1)
    for result in (lazy, lazy.max(axis=1)):
        plan = result.plan(device=device).plan
        assert re.findall(r"^\w+ \d+", plan, re.M) == ["group 0"]
        assert re.findall(r"= (mul|example.huber|sub)\(", plan) == ["mul", "example.huber", "sub"]
    working = np.result_type(dtype, np.float32)
    loss = huber((x * 2).astype(working), y.astype(working), 1.5).astype(dtype)
    want = np.maximum(loss - 1, 0).astype(dtype)
    assert_same(td.get(lazy.max(axis=1), device=device), want.max(axis=1))
    assert_same(td.get(lazy, device=device), want)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.float16, ml_dtypes.bfloat16])
def test_the_example_runs_fused_with_built_in_ops(td, dtype):
    check_fused(td, dtype, "cpu")


def test_operands_promote_and_broadcast_alike_in_the_daemon_and_in_python(td):
    whole = np.arange(-6, 6).reshape(3, 4)
    cases = [
        ("example.huber", (whole.astype("i1"), 1), {}, huber(whole, 1).astype("f4")),
        ("example.huber", (0.5, whole), {"delta": 2}, huber(0.5, whole, 2)),
        ("example.huber", (0.5, whole), {"delta": 3}, huber(0.5, whole, 3)),
        ("example.huber", (X.T, Y[:, 0].astype("f4")), {}, huber(X.T, Y[:, 0].astype("f4"))),
        ("example.huber", (np.ones((0, 1), "f2"), np.ones(3, "f2")), {}, np.ones((0, 3), "f2")),
        ("example.gcd", (whole.astype("i2"), np.uint16([4])), {}, np.gcd(whole, 4).astype("i4")),
        ("example.gcd", (whole << 40, 6), {}, np.gcd(whole << 40, 6)),
        ("probe.affine", (np.uint8([1, 200]),), {"times": 2}, np.uint8([5, 147])),
        (
            "probe.affine",
            (np.uint8([1, 200]),),
            {"times": 2, "plus": 0.5},
            np.float32([2.5, 400.5]),
        ),
    ]
    for op, inputs, attrs, want in cases:
        assert_same(td.call(op, *inputs, **attrs), want, op)
        lazy = td.op(op, *inputs, **attrs)
        assert (lazy.dtype, lazy.shape) == (want.dtype, want.shape)
        assert_same(td.get(lazy), want, op)


def test_a_wrong_use_is_refused_alike_in_the_daemon_and_in_python(td):
    cases = [
        ("example.gcd", (np.int8([1]), 2), {}, "would be i8, and it computes only in i32, i64"),
        ("example.gcd", (np.int32([1]), 0.5), {}, "would be f64"),
        ("example.gcd", (np.int32([1]), 1 << 40), {}, "out of range"),
        ("example.huber", (X,), {}, "takes 2 inputs"),
        ("example.huber", (X, Y.T), {}, "broadcast"),
        ("example.huber", (X, 1j), {}, "no complex numbers"),
        ("example.huber", (X, Y), {"delt": 1}, "unknown attribute"),
        ("probe.affine", (np.uint8([1]),), {}, "times is required"),
        ("huber", (X, Y), {}, "the nearest is 'example.huber'"),
    ]
    for op, inputs, attrs, words in cases:
        for call in (td.call, td.op):
            assert words in refusal(call, op, *inputs, **attrs).message
    assert refusal(td.call, "example.huber", X, Y, require="exact").reason == "CONTRACT"


def test_a_default_that_does_not_fit_a_dtype_leaves_it_to_those_who_give_another(both):
    with (
        Daemon("--device", "cpu", *both, env={"PROBE_FLAW": "wide"}) as daemon,
        tensord.connect(daemon.address) as td,
    ):
        one = np.uint8([1])
        assert td.get(td.op("probe.affine", one, times=2, plus=1)) == 3
        assert "300 is out of range" in refusal(td.call, "probe.affine", one, times=2).message


def test_an_unknown_op_says_which_program_lacks_its_plugin(td, ctl):
    lacks = "has no --plugin with that namespace"
    for call in (td.call, td.op):
        assert f"tensord {lacks}" in refusal(call, "examples.gcd", [1], [2]).message
        for typo in ("example.gdc", "tensor.ad", "gdc"):
            assert lacks not in refusal(call, typo, [1], [2]).message
    assert f"tensorctl {lacks}" in ctl.fails("bench", "example.gcd")
    assert f"tensorctl {lacks}" in ctl.fails("fuzz", "--ops", "example.gcd", status=2)


def test_a_plugin_does_not_turn_subnormals_off(td):
    least = np.ones(1 << 20, "u4").view("f4")
    assert (td.call("add", least, least).view("u4") == 2).all()


def test_tensorctl_lists_runs_and_measures_it(ctl, both):
    assert re.search(r"\nplugin:\n  example.huber .*\n  example.gcd .*\n  probe.affine", ctl("ops"))
    assert "f16    f16     deterministic  max_ulp=1" in ctl("ops", "example.huber")
    assert ctl("run", "example.gcd", "i32:[12,-9]", "6") == "i32 [2]\n[6 3]\n"
    assert ctl("eval", "sum(example.huber (a*2, 1, delta=2))", "a=f32:[1,4]") == "f32 []\n12.5\n"
    assert "no methods" in ctl.fails("eval", "a.sum()", "a=f32:[1]", status=2)
    assert re.search(r"checked +[1-9]", ctl("bench", "example.huber", *both, "--requests", 5))


def test_its_text_stays_text_in_the_metrics_and_the_log(served):
    metrics = Metrics(served)
    assert metrics("tensord_plugin_op_info", version="1.0") == 2
    assert r'tensord_plugin_op_info{op="probe.affine",version="2\"} 7 \\ %s"} 1' in metrics.text
    assert re.search(
        r"probe.affine comes from the plugin .*probe.so, version .* %s\n", served.log()
    )


FUZZ = ("fuzz", "--seed", 1, "--max-elements", 2000)


def test_the_fuzzer_draws_it(ctl, both):
    ops = "example.huber,example.gcd,probe.affine,add,sum,cast,slice"
    report = ctl.json(*FUZZ, *both, "--count", 600, "--invalid", 20, "--ops", ops)
    assert (report["failures"], report["skipped"]) == (0, 0)
    drawn = report["coverage"]["ops"]
    assert min(drawn["example.huber"]["bf16"], drawn["example.gcd"]["i32"]) > 0
    assert drawn["probe.affine"]["u8"] > 0
    _, said = ctl.finish(ctl.start(*FUZZ, *both[:2], "--count", 1))
    assert re.findall(r"op '(.*)' is drawn only with its --plugin", said) == ["probe.affine"]


def test_the_fuzzer_finds_a_loop_with_a_wrong_tail(both, tmp_path):
    with Daemon("--device", "cpu", *both, env={"PROBE_FLAW": "tail"}) as daemon:
        ctl = Tensorctl(daemon.address, tmp_path, PROBE_FLAW="tail")
        (found,) = ctl.json(*FUZZ, *both, "--ops", "probe.affine", status=1)["findings"]
        assert (found["op"], found["kind"]) == ("probe.affine", "wrong value")
        assert "is 77" in ctl("fuzz", *both, "--replay", found["case"], status=1)


def test_the_manuals_plugin_builds_with_cc_and_gives_what_it_shows(folder, tmp_path):
    source, script, session = (
        re.search(rf"```{language}\n(.*?)```", MANUAL, re.S)[1]
        for language in ("c", "sh", "console")
    )
    (tmp_path / "acme.c").write_text(source)
    build("sh", "-ec", script, cwd=tmp_path, CPATH=folder / "prefix" / "include")
    with Daemon("--device", "cpu", "--plugin", tmp_path / "acme.so") as daemon:
        command, shown = session.split("$ tensorctl ")[1].split("\n", 1)
        got = run("sh", "-c", f"{BUILD}/bin/tensorctl {command}", TENSORD_ADDR=daemon.address)
        assert got == (0, shown)


def test_a_bad_file_stops_a_start_and_a_check_with_its_name_and_the_cause(folder, both):
    library = (folder / "probe.so").read_bytes()
    (folder / "short.so").write_bytes(library[:5000])
    (folder / "foreign.so").write_bytes(library[:18] + struct.pack("H", 2) + library[20:])
    os.mkfifo(folder / "pipe")
    (folder / "empty.c").write_text("int other;\n")
    (folder / "needy.c").write_text("int absent(void);\nint f(void) { return absent(); }\n")
    for name in ("empty", "needy"):
        build("cc", "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so", cwd=folder)
    cases = [
        ("probe.so", "version", "built for version 2 of the plugin interface"),
        ("probe.so", "built-in", "op 'add': the name is taken by a built-in op"),
        ("probe.so", "taken", f"op 'example.gcd': the name is taken by an op of {both[1]}"),
        ("probe.so", "null", "returned NULL"),
        ("libm.so.6", "", "No such file"),
        ("example.c", "", "not a shared library"),
        ("probe.o", "", "link it with -shared"),
        ("out", "", "not a regular file"),
        ("pipe", "", "not a regular file"),
        ("short.so", "", "cut short"),
        ("foreign.so", "", "another kind of processor"),
        ("empty.so", "", "does not export tensord_plugin_describe"),
        ("needy.so", "", "undefined symbol: absent"),
    ]
    command = (TENSORD, "--device", "cpu", "--listen", "127.0.0.1:0", *both[:2], "--plugin")
    for file, flaw, words in cases:
        for mode in ((), ("--check-config",)):
            status, output = run(*command, file, *mode, cwd=folder, PROBE_FLAW=flaw)
            assert status == 1, output
            assert re.search(f"plugin {file}: .*{re.escape(words)}", output)
    assert run(*command, "probe.so", "--check-config", cwd=folder) == (0, "ok tenants=0 tls=off\n")


def test_neither_a_reload_nor_a_restart_after_a_gpu_fault_changes_them(folder, tmp_path):
    for file in ("out/example.so", "probe.so"):
        shutil.copy(folder / file, tmp_path)
    config, puppet = tmp_path / "tensord.yaml", Puppet(tmp_path)
    config.write_text("plugin: [example.so, probe.so]\n")
    with puppet.serving("--config", config) as (daemon, _):
        config.write_text("plugin: absent.so\n")
        daemon.process.send_signal(signal.SIGHUP)
        wait_until(
            lambda: "plugin has changed, which needs a restart" in daemon.log(), "the reload"
        )
        (tmp_path / "example.so").unlink()
        (tmp_path / "example.so").write_text("half of an upgrade")
        for _ in range(2):
            puppet.cause_restart(daemon)
            with tensord.connect(daemon.address, device="cpu") as td:
                assert td.call("example.gcd", [12], [18]).tolist() == [6]
                assert td.call("probe.affine", np.uint8([1]), times=2).tolist() == [5]


@needs_standin
def test_on_a_gpu(both, tmp_path):
    flags = (*both, "--kernel-cache", tmp_path / "kernels")
    with Daemon(*flags, env=ON_STANDIN) as daemon, tensord.connect(daemon.address) as td:
        check_fused(td, np.float16, "cuda:0")
        assert td.call("probe.affine", np.float32([1]), times=2, device="cuda:0") == 5

        small = td.put(np.uint8([1, 2]), device="cuda:0")
        lazy = td.op("probe.affine", small, times=2)
        assert lazy.plan(device="auto").device == "cpu"
        error = refusal(td.get, lazy)
        assert error.code == "UNIMPLEMENTED"
        assert "probe.affine: its plugin has no CUDA expression for u8" in error.message
        assert td.get(lazy, device="auto").tolist() == [5, 7]

        ops = ("--ops", "example.gcd", "--count", 5, "--invalid", 0)
        report = Tensorctl(daemon.address, tmp_path).json(*FUZZ, *both, *ops)
        assert report["failures"] == 0 < report["skipped"]

    # The same name with another expression is another kernel.
    env = {**ON_STANDIN, "PROBE_FLAW": "sign"}
    with (
        Daemon(*flags, "--device", "cuda", env=env) as daemon,
        tensord.connect(daemon.address) as td,
    ):
        assert td.call("probe.affine", np.float32([1]), times=2) == -1
        assert "does not serve" in refusal(td.call, "example.gcd", [1], [2]).message


@needs_standin
def test_a_broken_cuda_expression_stops_the_start_and_blames_no_gpu(folder):
    command = (TENSORD, "--listen", "127.0.0.1:0", "--plugin", "probe.so")
    status, output = run(*command, cwd=folder, PROBE_FLAW="cuda", **ON_STANDIN)
    assert status == 1
    assert re.search("plugin probe.so: op 'probe.affine': its CUDA expression for f32 .*v0", output)
    assert "unusable" not in output
