"""Models that add a number, so that a reply tells which of them served it."""

import numpy as np
from onnx.helper import make_node

from harness.models import make_model

X = np.arange(6, dtype="f4").reshape(2, 3)


def adds(number, shape=("n", 3)):
    ports = {"x": ("f4", shape)}, {"y": ("f4", shape)}
    return make_model([make_node("Add", ["x", "w"], ["y"])], *ports, {"w": np.float32(number)})


def added(client, name, **fields):
    return (client.infer(name, {"x": X}, **fields)["y"] - X).mean()
