"""What tensorctl bench sends for a scenario, and how it judges the replies."""

import collections
import json
import re

import numpy as np
import pytest
from harness.daemon import ROOT
from harness.mock import Mock, echo, stock_messages
from harness.tensorctl import Tensorctl, sent_arrays

MANUAL = (ROOT / "docs" / "scenarios.md").read_text()
EXAMPLES = {path.name: path.read_text() for path in (ROOT / "docs" / "scenarios").glob("*.yaml")}
EXAMPLES |= {f"manual {i}": s for i, s in enumerate(re.findall(r"```yaml\n(.*?)```", MANUAL, re.S))}


def bench(ctl, scenario, *flags, status=0):
    """Gives the report and stderr."""
    process = ctl.start("--json", "bench", "--scenario", "-", *flags)
    out, err = ctl.finish(process, status, scenario.encode())
    return json.loads(out), err


@pytest.mark.parametrize("name", sorted(EXAMPLES))
def test_the_examples_run(daemon, tmp_path, name):
    """Shortened. Whether this machine meets their thresholds is not judged."""
    text = re.sub(r"\brate: \d+k?", "rate: 200", EXAMPLES[name]).replace("..1048576", "..2048")
    text = text.replace("min_rate: 500", "min_rate: 200, max_rate: 200")
    (tmp_path / "vision.token").write_text("secret\n")
    ctl = Tensorctl(daemon.address, tmp_path, BATCH_TOKEN="other")
    length = "--duration=400ms" if "stages:" in text else "--requests=40"
    with ctl.start("--json", "bench", "--scenario", "-", length, "--warmup=0") as process:
        out, err = process.communicate(text.encode(), timeout=120)
    assert process.returncode in (0, 1) and b"checked" not in err, err
    report = json.loads(out)
    assert (report["errors"], report["wrong"]) == (0, 0)
    assert report["checked"] > 0 or "stages:" in text


def test_tenants_send_their_tokens_by_weight(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "a.token").write_text("from-file\r\n", encoding="utf-16")
    (tmp_path / "sub" / "s.yaml").write_text("""
        tenants:
          - {name: a, weight: 2, token_file: a.token}
          - {name: b, token_env: B_TOKEN}
          - {name: c}
        mix: [{op: relu, weight: 4, range: [0, 1]}, {op: abs, tenant: c, range: [0, 1]}]
        requests: 100
    """)
    with Mock() as mock:
        ctl = Tensorctl(mock.address, tmp_path, B_TOKEN="from-env", TENSORD_TOKEN="own")
        ctl("bench", "--scenario", "sub/s.yaml")
    sent = collections.Counter((r.call.op, r.headers["authorization"][7:]) for r in mock.received)
    want = {"from-file": 40, "from-env": 20, "own": 20}
    want = {("abs", "own"): 20} | {("relu", token): count for token, count in want.items()}
    assert sent == pytest.approx(want, abs=2)


def test_inputs_follow_the_file_the_flags_and_the_seed():
    scenario = """
        check: false
        dtype: f64
        mix:
          - op: where
            device: cpu
            inputs: [{dtype: bool}, {dtype: i8, shape: 300, range: [-2, 2]}, {range: [7, 8]}]
    """
    with Mock() as mock:
        runs = []
        for seed in "112":
            flags = f"--requests 1 --shape 2x300 --dtype f16 --seed {seed}".split()
            bench(Tensorctl(mock.address), scenario, *flags)
            runs.append(sent_arrays(mock))
    assert mock.received[0].call.device == "cpu"
    condition, small, seven = runs[0]
    assert (condition.shape, set(condition.flat)) == ((2, 300), {False, True})
    assert (small.dtype, small.shape, set(small)) == (np.int8, (300,), {-2, -1, 0, 1, 2})
    assert seven.dtype == np.float16 and 7 <= seven.min() < 7.1 and 7.9 < seven.max() <= 8
    assert np.array_equal(seven, runs[1][2]) and not np.array_equal(seven, runs[2][2])


def test_resident_data_stays_off_the_wire_and_is_tidied(daemon):
    ctl = Tensorctl(daemon.address)
    before = ctl("ls")
    scenario = """
        {data: resident, output: resident, connections: 2, concurrency: 4, requests: 20,
         mix: [{op: add}, {program: tanh(a) * b}]}
    """
    report, err = bench(ctl, scenario)
    assert (report["requests"], report["errors"], report["gb_per_s"]) == (20, 0, 0)
    assert "unchecked" not in err and ctl("ls") == before


@pytest.mark.parametrize(("factor", "status"), [(1 + 2e-7, 0), (1 + 1e-4, 1)])
def test_a_program_may_round_otherwise_but_not_be_wrong(factor, status):
    def answer(message, _context):
        messages = stock_messages()
        data = messages.RunRequest.FromString(message).inputs[0].tensor.data
        total = np.float32(np.exp(np.frombuffer(data, "f4").astype("f8")).sum() / 3 * factor)
        output = {"dtype": "f32", "data": total.tobytes()}
        return messages.CallReply(outputs=[output]).SerializeToString()

    with Mock(answer) as mock:
        scenario = "{requests: 3, mix: [{name: total, program: sum(exp(a)) / 3}]}"
        _, err = bench(Tensorctl(mock.address), scenario, status=status)
    assert ("'total': element 0 is" in err) == bool(status)


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("{op: add, wieght: 2}", "s.yaml:3: mix[1].wieght: unknown key; did you mean 'weight'?"),
        ("{op: add, weight: [2]}", "s.yaml:3: mix[1].weight: expected a single value"),
        ("{op: div, dtype: i8, range: [0, 1]}", "s.yaml:3: mix[1].op: div: "),
        ("{op: add, device: gpu}", "s.yaml:3: mix[1].device: 'gpu' is not a device"),
        ("{op: add, device: 'cuda:x'}", "s.yaml:3: mix[1].device: 'cuda:x' is not a device"),
        ("{op: gleu}", "s.yaml:3: mix[1].op: unknown op 'gleu'; the nearest is 'gelu'"),
    ],
)
def test_a_mistake_is_found_before_any_load(tmp_path, entry, message):
    (tmp_path / "s.yaml").write_text(f"mix:\n- op: relu\n- {entry}\n")
    with Mock(echo) as mock:
        err = Tensorctl(mock.address, tmp_path).fails("bench", "--scenario", "s.yaml", status=2)
    assert message in err and not mock.received


def test_files_from_windows_send_the_same(tmp_path):
    text = (
        "name: Größe\nrequests: 4\nmix:\n  - op: abs # é\n    range: [1, 2]\n    shapes: [3, 4]\n"
    )
    seen = []
    for encoding, newline in ("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n"):
        (tmp_path / "s.yaml").write_text(text, encoding=encoding, newline=newline)
        with Mock() as mock:
            assert "Größe" in Tensorctl(mock.address, tmp_path)("bench", "--scenario", "s.yaml")
        seen.append([received.message for received in mock.received])
    assert len(seen[0]) == 4 and seen[0] == seen[1] == seen[2]
