"""A user's program, written against this release. It raises unless all is as it was."""

import asyncio
import pickle
from pathlib import Path

import numpy as np
import tensord
import tensord.array_api as xp

GRID = np.array([[1, 2], [3, -4]], np.float32)


def use_the_client(td: tensord.Client) -> None:
    assert td.status().tenant == "ann" and td.ops("add")[0].name == "add"
    total = td.call("sum", GRID, axis=1, device="cpu", require="deterministic", timeout=60)
    assert total.dtype == np.float32 and total.tolist() == [3, -1]
    assert td.call("argmax", GRID, axis=0, dry_run=True).shape == (2,)
    assert asyncio.run(td.call_async("add", 1, 2)) == 3
    x = td.put(GRID, name="from Python")
    assert (td.op("relu", x * 1.5 + 1) * x).sum(axis=0).numpy().tolist() == [19, 8]
    assert [(each.name, each.shape) for each in td.ls("from P")] == [("from Python", (2, 2))]
    assert td.get("from Python").tolist() == np.asarray(td.ref("from Python")).tolist()
    td.rm("from Python")
    try:
        td.get("from Python")
    except tensord.Error as error:
        assert (error.code, error.reason) == ("NOT_FOUND", "UNKNOWN_TENSOR") and error.message
    else:
        raise AssertionError("the name is still there")
    assert td.infer("negate", {"x": GRID})["y"].tolist() == (-GRID).tolist()


def use_the_array_api() -> None:
    x = xp.reshape(xp.arange(6, dtype=xp.float32), (2, 3))
    x[0, 0] = 7
    assert (x @ x.T).tolist() == [[54, 35], [35, 50]]
    assert xp.random.default_rng(7).random(2).tolist() == [0.7501522221031126, 0.7952840373401903]


def open_the_pickle() -> None:
    """Its generator has the seed 7, and has drawn once."""
    rng, error, limits = pickle.loads((Path(__file__).parent / "objects.pickle").read_bytes())
    assert rng.integers(0, 100, 4).tolist() == [17, 84, 66, 47]
    normal = rng.standard_normal(2).numpy()
    np.testing.assert_allclose(normal, [0.08381898998971767, -1.220889241936026], rtol=1e-14)
    assert rng.permutation(6).tolist() == [0, 5, 1, 4, 3, 2]
    assert rng.choice(10, 3, replace=False).tolist() == [2, 5, 3]
    assert rng.choice(3, 5, p=[0.2, 0.3, 0.5]).tolist() == [2, 0, 2, 2, 1]
    assert (error.message, error.code, error.reason) == ("gone", "NOT_FOUND", "UNKNOWN_TENSOR")
    assert limits == tensord.Limits(134217728, 16, 1024, 65536)


with tensord.connect() as client:
    use_the_client(client)
    xp.set_client(client)
    use_the_array_api()
    open_the_pickle()
