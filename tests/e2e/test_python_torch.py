"""PyTorch's tensors as inputs."""

import subprocess
import sys

import numpy as np
import pytest
import tensord
import tensord.array_api as xp
from harness.model_mock import ModelMock
from harness.watch import failure

torch = pytest.importorskip("torch")

GRID = torch.arange(6.0).reshape(2, 3) / 4
TENSORS = {
    "plain": (GRID, "float32"),
    "not contiguous": (GRID.T[::2], "float32"),
    "expanded": (GRID[0].expand(2, 3), "float32"),
    "needs gradients": (torch.nn.Parameter(GRID) * 2, "float32"),
    "bf16": (GRID.bfloat16(), "bfloat16"),
    "all at once": (torch.nn.Parameter(GRID.bfloat16()).T, "bfloat16"),
    "rank 0": (GRID.bfloat16()[1, 1], "bfloat16"),
    "negated lazily": (torch.complex(GRID, GRID).conj().imag, "float32"),
    "large": (torch.ones(300, 300, dtype=torch.bfloat16).T, "bfloat16"),
}


@pytest.fixture
def td(daemon):
    with tensord.connect(daemon.address) as client:
        before = xp.set_client(client)
        yield client
        xp.set_client(before)


@pytest.mark.parametrize("name", TENSORS)
def test_a_tensor_goes_wherever_an_array_does(td, name):
    tensor, dtype = TENSORS[name]
    zero = td.put(False)
    with ModelMock({}) as mock, tensord.connect(mock.address) as other:
        other.infer("m", x=tensor)
    results = td.put(tensor), td.op("add", tensor, 0), zero + tensor, tensor + zero
    for got in (td.call("add", tensor, 0), mock.inputs[0]["x"], *td.get(*results)):
        assert (got.dtype.name, got.astype(np.float64).tolist()) == (dtype, tensor.tolist())


def test_a_tensor_that_has_no_plain_elements_here_is_refused(td):
    failure(lambda: td.put(GRID.to("meta")), r"on the device meta; pass its \.cpu\(\)")
    failure(lambda: td.put(GRID.to_sparse()), "to_dense")
    failure(lambda: td.put(GRID.to(torch.float8_e5m2)), "Float8")


def test_the_package_does_not_import_torch():
    script = "import sys, tensord.array_api; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
