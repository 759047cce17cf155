"""Spoils one attribute or input of a model of one node."""

import copy

import numpy as np
import onnx
from onnx import helper

from harness.onnx_cases import Case

ODD = [0, 1, -1, 2, -2, 17, 2**31 - 1, 2**31, 2**40, 2**62, 2**63 - 1, -(2**63)]
ODD_FLOATS = [0.0, -1.0, 1e-30, 1e30, np.inf, np.nan]


def spoil_attribute(d, node, opset):
    name, known = d.choice(sorted(onnx.defs.get_schema(node.op_type, opset).attributes.items()))
    old = next((a for a in node.attribute if a.name == name), None)
    if old is not None:
        node.attribute.remove(old)
    items = list(old.ints) if old is not None and old.ints else [1] * d.randint(1, 20)
    items[d.randrange(len(items))] = d.choice(ODD)
    text = old.s.decode() if old is not None else ""
    value = {
        "INT": d.choice(ODD),
        "INTS": items,
        "FLOAT": d.choice(ODD_FLOATS),
        "STRING": "".join(d.sample(text, len(text) // 2)),
    }.get(known.type.name)
    if value is not None:
        node.attribute.append(helper.make_attribute(name, value))


def spoiled_array(d, x):
    if x.size and x.dtype.kind in "if" and d.flag():
        x = x.copy()
        odd = d.choice(ODD if x.dtype.kind == "i" else ODD_FLOATS)
        x.flat[d.randrange(x.size)] = np.asarray(odd).astype(x.dtype)
        return x
    if d.random() < 0.2:
        return x.astype(d.choice([bool, np.uint8, np.int64, np.float16, np.float64]))
    shape = list(x.shape)
    if shape and d.flag():
        shape[d.randrange(len(shape))] = d.choice([0, 0, 1, 7])
    else:
        shape = d.choice([[], shape[1:], [1, *shape], [1] * (16 - len(shape)) + shape])
    return np.resize(x, shape)


def spoiled(d, case):
    model, inputs = copy.deepcopy(case.model), dict(case.inputs)
    [node], opset = model.graph.node, model.opset_import[0].version
    if onnx.defs.get_schema(node.op_type, opset).attributes and d.random() < 0.4:
        spoil_attribute(d, node, opset)
    elif inputs and d.random() < 0.9:
        port = d.choice(model.graph.input)
        x = inputs[port.name] = spoiled_array(d, inputs[port.name])
        dtype = helper.np_dtype_to_tensor_dtype(x.dtype)
        port.CopyFrom(helper.make_tensor_value_info(port.name, dtype, x.shape))
    elif node.input:
        node.input[d.randrange(len(node.input))] = ""
    for port in model.graph.output:
        port.type.tensor_type.ClearField("shape")
    types = [f"{x.dtype}{list(x.shape)}" for x in inputs.values()]
    return Case(f"{case.name} {helper.printable_node(node)} {types}", model, inputs, None)
