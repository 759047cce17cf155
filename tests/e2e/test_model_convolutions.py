"""A model's 3 x 3 convolutions, which the CPU computes by Winograd's method."""

import numpy as np
import pytest
from conform import routines
from harness.models import ModelClient, make_model, save_model, serve_models
from onnx import helper


@pytest.mark.parametrize("isa", ["baseline", None])
def test_whole_numbers_are_exact_and_infinities_stay_infinite(tmp_path, isa):
    random = np.random.default_rng(1)
    x = random.integers(-3, 4, (2, 13, 11, 80)).astype("f4")
    weight = random.choice([-2, -1, 1, 3], (80, 3, 3, 80)).astype("f4")
    bias = random.integers(-9, 9, 80).astype("f4")
    x[0, 0, 0, 0], x[0, 6, 5, 70], x[1, 12, 10, 3], x[1, 3, 4, 79] = np.inf, -np.inf, np.inf, np.nan
    nodes = [
        helper.make_node("Conv", ["x", "weight", "bias"], ["sums"], pads=[1, 1, 1, 1]),
        helper.make_node("Add", ["sums", "x"], ["added"]),
        helper.make_node("Relu", ["added"], ["y"]),
    ]
    port = ("f4", (2, 80, 13, 11))
    weights = {"weight": np.moveaxis(weight, -1, 1), "bias": bias}
    save_model(tmp_path, "block", make_model(nodes, {"x": port}, {"y": port}, weights))
    flags = ("--max-isa", isa) if isa else ()
    with serve_models(tmp_path, *flags) as daemon, ModelClient(daemon.address) as client:
        client.load("block")
        got = client.infer("block", {"x": np.moveaxis(x, -1, 1)})["y"]

    with np.errstate(invalid="ignore"):
        want = np.maximum(routines.conv(x, weight, padding=1) + bias + x, 0)
    assert np.isinf(want).any()
    assert np.isnan(want).any()
    np.testing.assert_array_equal(np.moveaxis(got, 1, -1), want)


def test_rounding_goes_with_the_largest_pixel_and_weight_of_each_window(tmp_path):
    random = np.random.default_rng(2)
    x, weight = (
        (random.standard_normal(shape) * random.choice([1, 1e8], shape, p=[0.99, 0.01])).astype(
            "f4"
        )
        for shape in [(1, 12, 12, 32), (32, 3, 3, 32)]
    )
    node = helper.make_node("Conv", ["x", "weight"], ["y"], pads=[1, 1, 1, 1])
    port, weights = ("f4", (1, 32, 12, 12)), {"weight": np.moveaxis(weight, -1, 1)}
    save_model(tmp_path, "wide", make_model([node], {"x": port}, {"y": port}, weights))
    with serve_models(tmp_path) as daemon, ModelClient(daemon.address) as client:
        client.load("wide")
        got = np.moveaxis(client.infer("wide", {"x": np.moveaxis(x, -1, 1)})["y"], 1, -1)

    sizes = routines.max_pool(abs(x).astype("f8"), (3, 3), 1, 1) @ abs(weight).max((1, 2)).T
    errors = abs(got - routines.conv(x.astype("f8"), weight.astype("f8"), padding=1))
    assert (errors <= 16 * np.finfo("f4").eps * sizes).all()
