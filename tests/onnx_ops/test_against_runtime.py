"""Random valid nodes must give what ONNX Runtime gives, whether their inputs come with the request
or are initializers."""

import onnxruntime
from harness.onnx_cases import Case, judge, listing, one_node
from harness.onnx_draws import DRAWS, FAMILIES, Draw
from onnxruntime.capi.onnxruntime_pybind11_state import NotImplemented as NoKernel


def run_in_runtime(model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    onnxruntime.set_default_logger_severity(4)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, inputs)


def cases_of(family, seed):
    draw = Draw(f"{family} {seed}")
    op, inputs, attributes, count = draw.node(family)
    untyped = [None] * count
    try:
        results = run_in_runtime(*one_node(op, inputs, attributes, untyped, draw.opset))
    except NoKernel:
        return
    expected = {f"y{i}": y for i, y in enumerate(results)}
    types = [x if x is None else f"{x.dtype}{list(x.shape)}" for x in inputs]
    for constant in ((), range(1, len(inputs))) if len(inputs) > 1 else ((),):
        name = f"{family} {seed}: {op}-{draw.opset} {types} {attributes} {constant}"
        dtypes = [y.dtype for y in results]
        yield Case(name, *one_node(op, inputs, attributes, dtypes, draw.opset, constant), expected)


def test_random_nodes_agree():
    cases = []
    for family in FAMILIES:
        drawn = [case for seed in range(DRAWS) for case in cases_of(family, seed)]
        assert len(drawn) > DRAWS / 2, f"ONNX Runtime has too few kernels for {family}"
        cases += drawn
    failures = listing(cases, judge(cases), "wrong", "refused")
    assert not failures, "\n".join(failures)
