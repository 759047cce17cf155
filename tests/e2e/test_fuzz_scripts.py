"""The Python scripts that the fuzzer saves: they pass a right daemon, and fail a wrong one."""

import functools
import json
import subprocess
import sys

import numpy as np
import pytest
import tensord
from harness.daemon import BUILD

CASE_TOOL = BUILD / "testbin" / "case_tool"
UNSENDABLE = {"weak output"}  # The Python client asks only for arrays.


@pytest.fixture(scope="module")
def td(daemon):
    with tensord.connect(daemon.address) as client:
        yield client


@pytest.fixture(scope="module")
def load():
    """Gives a script's names. The part that all scripts share is compiled once."""

    @functools.cache
    def shared(prelude):
        exec(prelude, names := {"__name__": "prelude"})
        return names

    def names_of(path):
        prelude, mark, case = path.read_text().partition("\n# Program ")
        exec(mark + case, names := dict(shared(prelude)))
        return names

    return names_of


def check(script, td):
    return script["check"](td, script["CASE"], script["ROWS"])


def draw(folder, count, invalid_percent):
    command = [CASE_TOOL, "draw", "1", str(count), str(invalid_percent)]
    subprocess.run(command, cwd=folder, check=True)
    return [folder / f"{i}.py" for i in range(count)]


def script_of(folder, inputs, nodes, **more):
    case = {"inputs": inputs, "nodes": nodes, "outputs": [len(inputs) + len(nodes) - 1], **more}
    saved, script = folder / "case.json", folder / "case.py"
    saved.write_text(json.dumps(case))
    script.write_bytes(subprocess.check_output([CASE_TOOL, "script", saved]))
    return script


def one_op(folder, op, dtype, values, **more):
    tensor = {"dtype": dtype, "shape": [len(values)], "values": values}
    return script_of(folder, [tensor], [{"op": op, "inputs": [0]}], **more)


def run(script, *arguments):
    command = [sys.executable, script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, cwd=script.parent)


def test_valid_programs_agree_with_numpy_for_every_op(td, load, tmp_path):
    """A new op changes every draw, so a rare one may come late."""
    unseen = {op.name for op in td.ops()}
    for index, path in enumerate(draw(tmp_path, 3000, 0)):
        if index >= 600 and not unseen:
            break
        ops = {node["op"] for node in json.loads(path.with_suffix(".json").read_text())["nodes"]}
        if index < 600 or ops & unseen:
            assert check(load(path), td), path
            unseen -= ops
    assert not unseen


def test_invalid_programs_get_their_error(td, load, tmp_path):
    flaws = set()
    for path in draw(tmp_path, 160, 100):
        script = load(path)
        flaws.add(flaw := script["CASE"].error.flaw)
        if flaw in UNSENDABLE:
            with pytest.raises(NotImplementedError, match="--replay"):
                check(script, td)
        else:
            assert check(script, td), path
    assert {"arithmetic fault", "unmet contract", *UNSENDABLE} < flaws


def test_no_index_is_outside_where_nothing_is_picked(td, load, tmp_path):
    x = {"dtype": "f32", "shape": [0, 0], "values": []}
    indices = {"dtype": "i64", "shape": [1], "values": [5]}
    node = {"op": "take", "inputs": [0, 1], "attrs": {"axis": 0}}
    assert check(load(script_of(tmp_path, [x, indices], [node])), td)


class Wrong:
    """A client that spoils what one of its methods gives."""

    def __init__(self, td, method, spoil):
        self.call, self.op, self.get = td.call, td.op, td.get
        setattr(self, method, lambda *args, **more: spoil(getattr(td, method)(*args, **more)))


def last_off_by(ulps):
    def spoil(result):
        result = np.array(result)
        result.reshape(-1).view(f"i{result.itemsize}")[-1] += ulps
        return result

    return spoil


@pytest.mark.parametrize(
    ("op", "dtype", "values", "method", "spoil", "words"),
    [
        ("sqrt", "f32", [1, 2, 3], "call", last_off_by(1), "at [2] tensord gives"),
        ("exp", "f32", [1, 2, 3], "call", last_off_by(6), "1 of 3 elements"),
        ("gelu", "bf16", [1, 2, 3], "call", last_off_by(2), "1 of 3 elements"),
        ("abs", "u64", [str(2**64 - 1)], "call", last_off_by(-1), f"NumPy {2**64 - 1}"),
        ("sum", "f32", [1.5] * 99, "call", lambda x: x - np.float32(0.01), "NumPy 148.5"),
        ("sum", "i8", [1, 2], "call", lambda x: x.astype(np.int8), "int8[], and NumPy int64[]"),
        ("max", "f16", [1, "nan"], "call", np.nan_to_num, "gives 0.0, NumPy nan"),
        ("exp", "f64", ["inf"], "call", np.nan_to_num, "NumPy inf"),
        ("relu", "f64", [-0.0], "call", np.negative, "gives -0.0, NumPy 0.0"),
        ("argmax", "i32", [7, 7], "call", last_off_by(1), "gives 1, NumPy 0"),
        ("softmax", "f32", [1, 2, 3], "call", last_off_by(100), "1 of 3 elements"),
        ("layer_norm", "f32", [1, 2, 4], "call", last_off_by(1000), "1 of 3 elements"),
        ("argsort", "f32", [7, 7], "call", np.flip, "gives 1, NumPy 0"),
        ("exp", "f32", [1, 2, 3], "get", last_off_by(1), "v1, fused: DIFFERS"),
    ],
)
def test_a_wrong_result_is_shown(
    td, load, tmp_path, capsys, op, dtype, values, method, spoil, words
):
    script = load(one_op(tmp_path, op, dtype, values))
    assert check(script, td)
    assert not check(script, Wrong(td, method, spoil))
    assert words in capsys.readouterr().out


def test_a_script_runs_alone_and_a_note_stays_text(daemon, tmp_path):
    note = '"""\nraise SystemExit(7)\n\\ \x1b[2J é'
    done = run(one_op(tmp_path, "tanh", "bf16", [0.5, "-inf"], note=note), daemon.address, "cpu")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout.splitlines() == [
        f"tensorctl fuzz found: {note!a}",
        "v1 = tanh(v0): bfloat16[2] agrees with NumPy",
        "v1, fused: bfloat16[2] agrees with the unfused run",
    ]


def test_the_exit_status_tells_a_difference_from_a_check_not_made(daemon, tmp_path):
    error = {"code": "INVALID_ARGUMENT", "reason": "BAD_REQUEST", "flaw": "none at all"}
    script = one_op(tmp_path, "abs", "i8", [1], error=error)
    done = run(script, daemon.address)
    assert done.returncode == 1
    assert "DIFFERS: tensord gives a result" in done.stdout
    done = run(script, daemon.address, "cuda:9")
    assert done.returncode == 2
    assert "cuda:9" in done.stderr
