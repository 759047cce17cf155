"""Runs a model through network_tool, which also tells what the model was lowered to."""

import json
import subprocess
from collections import Counter
from types import SimpleNamespace

import ml_dtypes  # noqa: F401  It teaches NumPy the name bfloat16.
import numpy as np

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
