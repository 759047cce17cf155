"""tensorctl fuzz: on a sound daemon, and on one whose replies are spoiled on their way."""

import itertools
import json
import signal
import subprocess
import sys

import grpc
import numpy as np
import pytest
from harness.daemon import Daemon
from harness.mock import Mock, stock_messages
from harness.tensorctl import NUMPY_DTYPES, Tensorctl

SMALL = ("--seed", 1, "--max-elements", 500)
DTYPES = {**NUMPY_DTYPES, "c64": np.complex64, "c128": np.complex128}


class Faulty(Mock):
    """Passes each call to a daemon, and lets spoil(request, reply) change a program's reply."""

    def __init__(self, daemon, spoil=None, refuse=lambda context, error: None):
        self.channel = grpc.insecure_channel(daemon.address, [("grpc.enable_http_proxy", 0)])
        self.spoil, self.refuse = spoil, refuse
        super().__init__()

    def service(self, details):
        def relay(message, context):
            try:
                answer = self.channel.unary_unary(details.method)(message)
            except grpc.RpcError as error:
                self.refuse(context, error)
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())
            if not self.spoil or not details.method.endswith("/Run"):
                return answer
            reply = stock_messages().CallReply.FromString(answer)
            self.spoil(stock_messages().RunRequest.FromString(message), reply)
            return reply.SerializeToString()

        return grpc.unary_unary_rpc_method_handler(relay)

    def __exit__(self, *details):
        super().__exit__(*details)
        self.channel.close()


def in_op(op, change):
    """A fault that calls change(tensor, elements) on each output that comes from op."""

    def spoil(request, reply):
        for output, tensor in zip(request.outputs, reply.outputs, strict=True):
            node = output.value - len(request.inputs)
            if node >= 0 and request.nodes[node].op == op:
                elements = np.frombuffer(tensor.data, DTYPES[tensor.dtype]).copy()
                change(tensor, elements)
                tensor.data = elements.tobytes()

    return spoil


def wrong_tail(_tensor, elements):
    if elements.size > 16 and elements.size % 16:
        elements[-1] = 3


def lost_nan(_tensor, elements):
    elements[elements != elements] = 0


def wrong_dtype(tensor, _elements):
    tensor.dtype = {"i16": "u16"}.get(tensor.dtype, tensor.dtype)


def bad_fusion(request, reply):
    if not request.unfused and len(request.nodes) > 1:
        in_op("abs", lambda _tensor, elements: elements.fill(3))(request, reply)


@pytest.mark.parametrize(("seed", "flags"), [(1, ()), (2, ("--max-isa", "baseline"))])
def test_a_seeded_share_finds_nothing(tmp_path, seed, flags):
    with Daemon("--device", "cpu", *flags) as daemon:
        ctl = Tensorctl(daemon.address, tmp_path)
        process = ctl.start("--json", "fuzz", "--seed", seed, "--count", 2000)
        report = json.loads(process.communicate(timeout=120)[0])
    assert report["findings"] == []
    assert (process.returncode, report["programs"], report["skipped"]) == (0, 2000, 0)
    assert report["devices"] == ["cpu"]
    assert report["invalid"] > 100
    assert report["nodes"] > 4000
    assert not report["coverage"]["skipped_ops"]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("spoil", "kind", "nodes", "most_elements"),
    [
        (in_op("negative", wrong_tail), "wrong value", 1, 17),
        (in_op("relu", lost_nan), "wrong value", 1, 1),
        (in_op("add", wrong_dtype), "wrong type", 1, 2),
        (bad_fusion, "bad fusion", 2, 3),
        (lambda _request, reply: reply.outputs.pop(), "bad reply", 0, 1),
        (lambda _request, reply: setattr(reply, "device", "cuda:0"), "bad reply", 0, 1),
    ],
    ids=["tail", "nan", "dtype", "fusion", "outputs", "device"],
)
def test_a_fault_is_found_shrunk_and_replayed(daemon, tmp_path, spoil, kind, nodes, most_elements):
    ops = "add,negative,relu,abs,sum,slice"
    with Faulty(daemon, spoil) as faulty:
        ctl = Tensorctl(faulty.address, tmp_path)
        (finding,) = ctl.json("fuzz", *SMALL, "--ops", ops, status=1)["findings"]
        assert (finding["kind"], finding["nodes"]) == (kind, nodes)
        assert finding["elements"] <= most_elements
        assert finding["message"] in ctl("fuzz", "--replay", finding["case"], status=1)
    sound = Tensorctl(daemon.address, tmp_path)
    assert sound("fuzz", "--replay", finding["case"]).endswith("No failures.\n")


def test_a_fault_in_a_routine_is_shrunk_to_its_required_inputs(daemon, tmp_path):
    with Faulty(daemon, in_op("conv", lambda _tensor, elements: elements.fill(3))) as faulty:
        report = Tensorctl(faulty.address, tmp_path).json("fuzz", *SMALL, "--ops", "conv", status=1)
    (finding,) = report["findings"]
    (node,) = json.loads((tmp_path / finding["case"]).read_text())["nodes"]
    assert (finding["kind"], finding["op"], len(node["inputs"])) == ("wrong value", "conv", 2)


@pytest.mark.parametrize(
    ("ops", "ulps", "status"),
    [(("matmul", "abs"), 1, 0), (("matmul", "abs"), 1000, 1), (("abs",), 1, 1)],
)
def test_only_a_product_may_round_otherwise_when_fused(daemon, tmp_path, ops, ulps, status):
    def nudge(_tensor, elements):
        elements.view(np.int32)[:] += ulps

    def spoil(request, reply):
        for op in () if request.unfused else ops:
            in_op(op, nudge)(request, reply)

    case = {
        "inputs": [{"dtype": "f32", "shape": [2], "values": [0.1, 0.7]}],
        "nodes": [{"op": "matmul", "inputs": [0, 0]}, {"op": "abs", "inputs": [1]}],
        "outputs": [2],
    }
    (tmp_path / "case.json").write_text(json.dumps(case))
    with Faulty(daemon, spoil) as faulty:
        shown = Tensorctl(faulty.address, tmp_path)("fuzz", "--replay", "case.json", status=status)
    assert ("bad fusion" if status else "No failures") in shown


def test_the_saved_script_shows_the_fault_beside_numpy(daemon, tmp_path):
    with Faulty(daemon, in_op("relu", lost_nan)) as faulty:
        ctl = Tensorctl(faulty.address, tmp_path)
        shown = ctl("fuzz", *SMALL, "--ops", "relu,log", "--save", "found", status=1)
        (script,) = (tmp_path / "found").glob("*.py")
        assert f"python found/{script.name}" in shown
        assert "v1 = relu(v0)" in shown
        for address, status in ((faulty.address, 1), (daemon.address, 0)):
            run = subprocess.run([sys.executable, script, address], capture_output=True, text=True)
            assert run.returncode == status, run.stdout + run.stderr
            assert "Traceback" not in run.stderr


RELU_OF_NAN = {
    "inputs": [{"dtype": "f32", "shape": [1], "values": ["nan"]}],
    "nodes": [{"op": "relu", "inputs": [0]}],
    "outputs": [1],
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_case_from_a_windows_editor_reads_the_same(daemon, tmp_path, encoding):
    flaw = "caf\xe9 \U0001f600"
    case = {**RELU_OF_NAN, "error": {"code": "NOT_FOUND", "reason": "BAD_REQUEST", "flaw": flaw}}
    text = "\ufeff" + json.dumps(case, indent=1, ensure_ascii=False)
    (tmp_path / "case.json").write_text(text, encoding, newline="\r\n")
    report = Tensorctl(daemon.address, tmp_path).json("fuzz", "--replay", "case.json", status=1)
    assert report["findings"][0]["message"].startswith(f"{flaw}: expected NOT_FOUND")


def test_saving_makes_its_folders_and_replaces_nothing(daemon, tmp_path):
    (tmp_path / "case.json").write_text(json.dumps(RELU_OF_NAN))
    with Faulty(daemon, in_op("relu", lost_nan)) as faulty:
        ctl = Tensorctl(faulty.address, tmp_path)

        def save():
            report = ctl.json("fuzz", "--replay", "case.json", "--save", "a/b//c/", status=1)
            return tmp_path / report["findings"][0]["case"]

        first = save()
        assert save() == first
        first.with_suffix(".py").write_text("edited")
        second = save()
        second.write_text(edited := second.read_text().replace("relu", "tanh"))
        assert save().name == "seed0-program0-cpu-3.json"
    assert (first.with_suffix(".py").read_text(), second.read_text()) == ("edited", edited)


def test_a_failure_that_cannot_be_saved_is_still_reported(daemon, tmp_path):
    (tmp_path / "fuzz-failures").touch()
    with Faulty(daemon, in_op("relu", lost_nan)) as faulty:
        ctl = Tensorctl(faulty.address, tmp_path)
        out, err = ctl.finish(ctl.start("--json", "fuzz", *SMALL, "--ops", "relu,log"), status=1)
    (finding,) = json.loads(out)["findings"]
    assert (finding["op"], finding["case"], finding["script"]) == ("relu", None, None)
    assert "was not saved: cannot save in 'fuzz-failures': Not a directory" in err


def test_the_wrong_error_is_a_failure(daemon, tmp_path):
    def as_internal(context, error):
        context.abort(grpc.StatusCode.INTERNAL, error.details())

    with Faulty(daemon, refuse=as_internal) as faulty:
        report = Tensorctl(faulty.address, tmp_path).json(
            "fuzz", *SMALL, "--invalid", 100, status=1
        )
    (finding,) = report["findings"]
    assert finding["kind"] == "wrong error"
    assert "and got INTERNAL" in finding["message"]


@pytest.mark.parametrize("mode", [(), ("--keep-going",)])
def test_results_do_not_depend_on_the_jobs(daemon, tmp_path, mode):
    results = []
    with Faulty(daemon, in_op("negative", wrong_tail)) as faulty:
        ctl = Tensorctl(faulty.address, tmp_path)
        for jobs in (1, 7):
            words = ("--ops", "negative,add", "--count", 60, "--jobs", jobs, *mode)
            report = ctl.json("fuzz", *SMALL, *words, status=1)
            (finding,) = report["findings"]
            results.append(({**report, "seconds": 0}, (tmp_path / finding["case"]).read_text()))
    assert results[0] == results[1]
    assert finding["count"] == report["failures"]
    if mode:
        assert (report["programs"], report["failures"] > 1) == (60, True)
    else:
        assert (report["programs"], report["failures"]) == (finding["program"] + 1, 1)


def test_programs_in_flight_are_saved_when_the_daemon_dies(tmp_path):
    calls = itertools.count()
    with Daemon("--device", "cpu") as daemon:

        def stop_later(_request, _reply):
            if next(calls) == 20:
                daemon.stop()

        with Faulty(daemon, stop_later) as faulty:
            ctl = Tensorctl(faulty.address, tmp_path)
            report = ctl.json("fuzz", *SMALL, "--keep-going", "--jobs", 3, status=1)
    assert 1 <= len(report["findings"]) <= 3
    for finding in report["findings"]:
        assert finding["kind"] == "no answer"
        assert (tmp_path / finding["case"]).exists()


def test_a_limit_of_the_daemon_is_no_failure(tmp_path):
    with Daemon("--device", "cpu", "--max-message", "4KiB") as daemon:
        words = ("--seed", 1, "--count", 300, "--invalid", 0)
        report = Tensorctl(daemon.address, tmp_path).json("fuzz", *words)
    assert report["skipped"] > 0
    assert report["failures"] == 0


def test_it_ends_with_its_coverage_after_a_time_or_an_interrupt(daemon, tmp_path):
    ctl = Tensorctl(daemon.address, tmp_path)
    assert ctl.json("fuzz", *SMALL, "--duration", "200ms")["programs"] > 0
    process = ctl.start("fuzz", *SMALL, "--duration", "100s")
    assert process.stdout.readline() == b"Fuzzing cpu with --seed 1\n"
    process.send_signal(signal.SIGINT)
    shown = ctl.finish(process)[0].decode()
    assert "Interrupted after" in shown
    assert "gelu_erf" in shown


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        (("--ops", "add,summ"), 2, "'sum'"),
        (("--jobs", "0"), 2, "--jobs"),
        (("--replay", "case.json", "--seed", "1"), 2, "--seed does not go with --replay"),
        (("--replay", "missing.json"), 1, "missing.json"),
        (("--replay", "case.json"), 1, "case.json"),
        (("--replay", "typo.json"), 1, "typo.json: the case expects no error"),
        (("--replay", ""), 2, "--replay needs a file"),
        (("--save", "case.json"), 1, "cannot save in 'case.json': Not a directory"),
        (("--save", "case.json/a/b"), 1, "cannot save in 'case.json/a/b': Not a directory"),
        (("--device", "cuda"), 1, "the daemon has no device 'cuda'; it has cpu"),
    ],
)
def test_bad_input_names_its_cause(daemon, tmp_path, words, status, message):
    (tmp_path / "case.json").write_text(json.dumps({"nodes": 3}))
    (tmp_path / "typo.json").write_text(json.dumps(RELU_OF_NAN).replace("relu", "rleu"))
    assert message in Tensorctl(daemon.address, tmp_path).fails("fuzz", *words, status=status)
