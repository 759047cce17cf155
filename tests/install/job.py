"""The main job, from an installed wheel, on the daemon at the default address."""

import numpy as np
import tensord
import tensord.array_api as xp

a = np.random.default_rng(0).random((1000, 384))
with tensord.connect() as td:
    np.testing.assert_array_equal(td.call("argmax", a, axis=1), a.argmax(axis=1))
    x = td.put(a)
    fused = (td.op("relu", x * 1.5 - 1) * x).sum()
    np.testing.assert_allclose(float(fused), (np.maximum(a * 1.5 - 1, 0) * a).sum(), rtol=1e-12)
    assert td.infer("lookup", ids=[[2, 0]])["rows"].tolist() == [[[4, 5], [0, 1]]]
assert int(xp.sum(xp.arange(5))) == 10

# It finds the installed daemon by itself.
with tensord.local() as td:
    assert td.call("add", np.ones(2), 1).tolist() == [2, 2]
