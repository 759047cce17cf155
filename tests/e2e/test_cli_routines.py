"""Choices, optional inputs and any number of inputs, in `tensorctl run`, `eval` and `bench`."""

import pytest
from harness.tensorctl import Tensorctl

A, B, RESIDUAL = "f32:[[1,2],[3,-4]]", "f32:[[1,0],[1,1]]", "f32:[[10],[0]]"


@pytest.fixture
def ctl(daemon, tmp_path):
    return Tensorctl(daemon.address, tmp_path)


@pytest.mark.parametrize(
    ("words", "values"),
    [
        (["run", "matmul", A, B], [3, 2, -1, -4]),
        (["run", "matmul", A, B, "none", RESIDUAL, "activation=relu"], [13, 12, 0, 0]),
        (["run", "pad", "[1,2]", "none", "after=3", "mode=wrap"], [1, 2, 1, 2, 1]),
        (["run", "concat", *(f"[{i}]" for i in range(40))], list(range(40))),
        (["run", "take", "[5,6,7]", "-1"], [7]),
        (["eval", "1 - a @ b * 2", f"a={A}", f"b={B}"], [-5, -3, 3, 9]),
        (["eval", "matmul(a, a, None, a, activation=relu)", f"a={A}"], [8, 0, 0, 18]),
        (
            ["eval", "pad(concat(a, a, a, a, -a), after=1, mode='edge')", "a=[2]"],
            [2, 2, 2, 2, -2, -2],
        ),
    ],
)
def test_a_result(ctl, words, values):
    assert flat(ctl.json(*words)["values"]) == values


def flat(values):
    return [x for each in values for x in flat(each)] if isinstance(values, list) else [values]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", "matmul", A, "none"], "input b is required"),
        (["run", "matmul", A, B, "activation=tanh"], "none, relu, gelu, gelu_erf or silu"),
        (["run", "take", "[5,6,7]", "[0,3]"], "take: index 3 is outside an axis of extent 3"),
        (["eval", "concat(a, None)", "a=[1]"], "input x is required"),
        (["eval", "a + 2 @ 3", "a=[1]"], "in '2 @ 3': matmul: input a must be a tensor"),
        (["eval", "1 + take(a, a)", "a=[-2]"], "in 'take(a, a)': take: index -2 is outside"),
    ],
)
def test_a_refusal_names_its_cause(ctl, words, cause):
    assert cause in ctl.fails(*words)


def test_a_scenario_is_sent_and_checked(ctl, tmp_path):
    (tmp_path / "routines.yaml").write_text(
        """
        shape: 8x8
        requests: 60
        mix:
          - {op: matmul, attributes: {activation: gelu}, inputs: [{}, {}, {shape: 8}, {}]}
          - {op: concat, inputs: [{}, {}, {}, {}, {}, {dtype: i8}]}
          - {op: take_along_axis}
          - {program: "layer_norm(a @ b, None, None, a)[0]"}
        """
    )
    report = ctl.json("bench", "--scenario", "routines.yaml")
    assert report["why_wrong"] is None
