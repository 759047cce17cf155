"""Puts many small ONNX models through one daemon, and judges what comes back."""

import functools
import os
import tempfile
import warnings
from collections import Counter
from dataclasses import dataclass

import grpc
import numpy as np
import onnx
from onnx import helper, numpy_helper

from harness.models import DATATYPES, ModelClient, make_model, save_model, serve_models

REFUSALS = {
    grpc.StatusCode.INVALID_ARGUMENT,
    grpc.StatusCode.UNIMPLEMENTED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
}


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    inputs: dict
    expected: dict | None  # None takes any result.
    rtol: float = 1e-4
    atol: float = 1e-5
    config: str | None = None


@dataclass
class Verdict:
    kind: str  # passed, refused or wrong
    detail: str = ""


def one_node(op, inputs, attributes, outputs, opset, constant=()):
    """A model and its request. An input may be None, and those whose places are in `constant` are
    initializers. `outputs` lists dtypes, where None leaves the type out."""
    names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
    given = {name: np.asarray(x) for name, x in zip(names, inputs, strict=True) if name}
    weights = {names[i]: given[names[i]] for i in constant if names[i]}
    fed = {name: x for name, x in given.items() if name not in weights}
    node = helper.make_node(op, names, [f"y{i}" for i in range(len(outputs))], **attributes)
    ports = {name: (x.dtype, x.shape) for name, x in fed.items()}
    model = make_model([node], ports, {}, weights, opset)
    for name, dtype in zip(node.output, outputs, strict=True):
        port = model.graph.output.add(name=name)
        if dtype is not None:
            port.type.tensor_type.elem_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return model, fed


@functools.cache
def node_tests():
    """The onnx package's node tests whose inputs and outputs are all tensors of our dtypes, and a
    count of the others by what they have instead."""
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        tests = collect_testcases(None)
    cases, left_out = [], Counter()
    for test in tests:
        graph = test.model.graph
        kinds = {kind_of(port) for port in (*graph.input, *graph.output)} - {"ours"}
        if kinds:
            left_out[max(kinds)] += 1
            continue
        [(inputs, outputs)] = test.data_sets
        arrays = by_name(graph.input, inputs), by_name(graph.output, outputs)
        cases.append(Case(test.name, test.model, *arrays, test.rtol, test.atol))
    return cases, left_out


def kind_of(port):
    if not port.type.HasField("tensor_type"):
        return "sequences or optionals"
    if port.type.tensor_type.elem_type == onnx.TensorProto.STRING:
        return "strings"
    dtype = helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)
    return "ours" if dtype in DATATYPES else "other numbers"


def by_name(ports, values):
    return {
        port.name: numpy_helper.to_array(x) if isinstance(x, onnx.TensorProto) else np.asarray(x)
        for port, x in zip(ports, values, strict=True)
    }


def difference(case, got):
    """As the onnx package judges a backend, except that integers must be equal."""
    if case.expected is None:
        return None
    if got.keys() != case.expected.keys():
        return f"outputs {sorted(got)}, not {sorted(case.expected)}"
    for name, want in case.expected.items():
        have = got[name]
        if (have.dtype, have.shape) != (want.dtype, want.shape):
            return f"{name} is {have.dtype}{have.shape}, not {want.dtype}{want.shape}"
        if want.dtype.kind in "biu":
            close = have == want
        else:
            rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
            have, want = have.astype(np.float64), want.astype(np.float64)
            close = np.isclose(have, want, rtol, case.atol, equal_nan=True)
        if not close.all():
            bad = ~close
            return f"{name} differs in {bad.sum()} of {bad.size}: {have[bad][:4]} {want[bad][:4]}"
    return None


def judge(cases, *flags):
    """A Verdict for each case. An error that is no refusal, such as a lost daemon, is wrong."""
    in_memory = (
        "/dev/shm" if os.access("/dev/shm", os.W_OK) else None
    )  # Disks remove folders slowly.
    with tempfile.TemporaryDirectory(dir=in_memory) as root:
        for number, case in enumerate(cases):
            save_model(root, f"m{number}", case.model, config=case.config)
        with serve_models(root, *flags) as daemon:
            client = ModelClient(daemon.address)
            index = {name: entry for (name, _), entry in client.index().items()}
            return [verdict(client, index[f"m{n}"], case) for n, case in enumerate(cases)]


def verdict(client, entry, case):
    if entry.state != "READY":
        return Verdict("refused" if entry.reason else "wrong", entry.reason)
    try:
        wrong = difference(case, client.infer(entry.name, case.inputs))
    except grpc.RpcError as error:
        kind = "refused" if error.code() in REFUSALS else "wrong"
        return Verdict(kind, f"{error.code().name}: {error.details()}")
    return Verdict("wrong", wrong) if wrong else Verdict("passed")


def listing(cases, verdicts, *kinds):
    pairs = zip(cases, verdicts, strict=True)
    return [f"{v.kind} {case.name}: {v.detail}" for case, v in pairs if v.kind in kinds]
