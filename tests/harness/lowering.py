"""Runs a model through network_tool, which also tells what the model was lowered to."""

import json
import re
import subprocess
from collections import Counter
from types import SimpleNamespace

import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16.
import numpy as np
import onnx

from harness.daemon import BUILD

TOOL = BUILD / "testbin" / "network_tool"
VIEWS = {"reshape", "permute_dims", "slice", "broadcast_to"}
INVALID_ARGUMENT, NOT_FOUND, RESOURCE_EXHAUSTED, UNIMPLEMENTED = 3, 5, 8, 12


class RefusedError(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def lower_and_run(folder, inputs, precision="f32"):
    """Runs FOLDER/model.onnx on a list of arrays. In the result, ops counts all but the views."""
    shapes = [",".join(map(str, x.shape)) for x in inputs]
    done = subprocess.run(
        [TOOL, folder, precision, *shapes],
        input=b"".join(x.tobytes() for x in inputs),
        capture_output=True,
        timeout=600,
    )
    if done.returncode:
        raise RefusedError(done.returncode, done.stderr.decode(errors="replace"))
    line, _, data = done.stdout.partition(b"\n")
    result = SimpleNamespace(**json.loads(line))
    result.ops = Counter(op for op, _ in result.nodes if op not in VIEWS)
    offset = 0
    for i, (dtype, shape) in enumerate(result.outputs):
        array = np.frombuffer(data, np.dtype(dtype), int(np.prod(shape)), offset)
        result.outputs[i] = array.reshape(shape)
        offset += array.nbytes
    return result


def parse_model(text, inputs, weights, opset=23):
    """Takes nodes in ONNX's own syntax, with ; between them, and those of the inputs and weights
    that they name. The outputs are y and, if they make it, z, both f32. Gives the inputs too."""
    names = set(re.findall(r"\w+", text)) - set(re.findall(r"(\w+) = ", text))
    inputs = {name: x for name, x in inputs.items() if name in names}
    outputs = "float[] y, float[] z" if re.search(r"\bz = ", text) else "float[] y"
    model = onnx.parser.parse_model(
        f'<ir_version: 10, opset_import: ["": {opset}]> g () => ({outputs}) {{'
        + text.replace(";", "\n")
        + "}"
    )
    for name, x in inputs.items():
        dtype = onnx.helper.np_dtype_to_tensor_dtype(x.dtype)
        model.graph.input.append(onnx.helper.make_tensor_value_info(name, dtype, x.shape))
    for name in sorted(names & set(weights) - set(inputs)):
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.array(weights[name]), name))
    return model, inputs


def lower_text(folder, text, inputs, weights, precision="f32"):
    """Saves what parse_model() gives in the folder, and runs it. Gives the inputs too."""
    model, inputs = parse_model(text, inputs, weights)
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return lower_and_run(folder, list(inputs.values()), precision), inputs
