"""Models that give back what they get, for tests of the inference protocol itself."""

import json

import numpy as np

from harness.models import DTYPES, one_op_model, save_model
from harness.web import get

SCORES = """
max_batch_size: 8
output { name: "y" data_type: TYPE_FP32 dims: 4 label_filename: "labels.txt" }
input { name: "x" format: FORMAT_NCHW }
dynamic_batching {}
parameters { key: "note" value { string_value: "replaced" } }
parameters { key: "note" value { string_value: '{"for": "clients"}' } }
"""


def save_echo_models(root):
    """One of rank 2 named for each datatype, `scores` with batches and labels, and `negate`."""
    for datatype, dtype in DTYPES.items():
        save_model(root, datatype, one_op_model(dtype=dtype, shape=("m", "n")))
    folder = save_model(root, "scores", one_op_model(shape=("batch", 4)), config=SCORES)
    (folder / "labels.txt").write_text('cat\nthe "dog"\ncafé\nfox\n')
    save_model(root, "negate", one_op_model("Neg"))
    return root


def extremes(datatype):
    """A 2 by 3 array of the values that are easiest to get wrong."""
    dtype = DTYPES[datatype]
    if dtype.kind == "b":
        return np.array([[True, False, True], [False, False, True]])
    if dtype.kind in "iu":
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        return np.array([[low, low + 1, 0], [1, high - 1, high]], dtype)
    tiny = np.array(1, f"u{dtype.itemsize}").view(dtype)
    return np.array([[np.nan, -np.inf, -0.0], [0.1, 1 / 3, tiny]], dtype)


def json_input(data=(1, 2), datatype="FP32", shape=None, **more):
    shape = np.shape(data) if shape is None else shape
    return {"name": "x", "datatype": datatype, "shape": shape, "data": data, **more}


def post(daemon, model, body, **options):
    """body is bytes, an iterator of chunks, or a dict to send as JSON."""
    body = json.dumps(body) if isinstance(body, dict) else body
    return get(daemon, f"/v2/models/{model}/infer", verb="POST", body=body, **options)
