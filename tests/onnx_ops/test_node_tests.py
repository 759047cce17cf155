"""The onnx package's node tests, through the daemon.

As a script it lists each test that does not pass, and gives its arguments to the daemon:

    PYTHONPATH=tests python tests/onnx_ops/test_node_tests.py --device cuda
"""

import sys
from collections import Counter

import numpy as np
import onnx
from harness.onnx_cases import judge, listing, node_tests
from harness.onnx_draws import DRAWS, Draw
from harness.onnx_spoil import spoiled

LEAST_SHARE = 0.9


def summary(verdicts, left_out):
    counts, total = Counter(verdict.kind for verdict in verdicts), len(verdicts)
    others = ", ".join(f"{count} with {kind}" for kind, count in sorted(left_out.items()))
    return (
        f"onnx {onnx.__version__}: {counts['passed']} of {total} node tests pass "
        f"({counts['passed'] / total:.1%}), {counts['refused']} are refused and "
        f"{counts['wrong']} are wrong. Not counted: {others}. With the other numbers, "
        f"{counts['passed'] / (total + left_out['other numbers']):.1%} pass."
    )


def test_most_pass_and_the_rest_are_refused(capsys):
    cases, left_out = node_tests()
    verdicts = judge(cases)
    with capsys.disabled():
        print("\n" + summary(verdicts, left_out), file=sys.stderr)
    assert listing(cases, verdicts, "wrong") == []
    assert len(listing(cases, verdicts, "passed")) >= LEAST_SHARE * len(cases) > 1000


def test_a_spoiled_one_gets_a_result_or_a_refusal():
    by_op = {}
    for case in node_tests()[0]:
        first, *others = case.model.graph.node
        if not others and not first.domain:
            by_op.setdefault(first.op_type, []).append(case)
    draws = [(Draw(f"{op} {seed}"), op) for op in by_op for seed in range(DRAWS // 5)]
    with np.errstate(all="ignore"):
        cases = [spoiled(d, d.choice(by_op[op])) for d, op in draws]
    verdicts = judge(cases, "--memory", "512MiB", "--max-message", "8MiB")
    failures = listing(cases, verdicts, "wrong")
    assert not failures, "\n".join(failures[:20])
    assert {verdict.kind for verdict in verdicts} == {"passed", "refused"}


if __name__ == "__main__":
    cases, left_out = node_tests()
    verdicts = judge(cases, *sys.argv[1:])
    print(*sorted(listing(cases, verdicts, "refused", "wrong")), sep="\n")
    print(summary(verdicts, left_out))
    sys.exit(any(verdict.kind == "wrong" for verdict in verdicts))
