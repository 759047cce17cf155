"""The programs in client/python/examples give NumPy's results, in one round trip a step."""

import runpy
import sys

import numpy as np
import pytest
import tensord
import tensord.array_api as xp
from harness.daemon import ROOT

EXAMPLES = ROOT / "client" / "python" / "examples"


@pytest.fixture(autouse=True)
def _client(daemon):
    with tensord.connect(daemon.address) as client:
        before = xp.set_client(client)
        yield
        xp.set_client(before)


def test_kmeans(calls):
    example = runpy.run_path(EXAMPLES / "kmeans.py")
    host = example["blobs"](3000)
    points = xp.asarray(host)
    calls.take()
    centres, labels, steps = example["kmeans"](points, points[:32])
    assert calls.times_run("argmin") == steps > 2 and calls.take() == ["Run"] * steps

    wanted = example["kmeans"](host, host[:32])
    np.testing.assert_allclose(centres, wanted[0], atol=1e-5)
    assert (labels.tolist(), steps) == (wanted[1].tolist(), wanted[2])


def test_nearest(calls):
    index_of = runpy.run_path(EXAMPLES / "nearest.py")["Index"]
    random = np.random.default_rng(1)
    host, queries = (random.standard_normal((n, 16), np.float32) for n in (20_000, 6))
    index = index_of(xp.asarray(host))
    calls.take()
    found = [index.nearest(query).tolist() for query in queries]
    assert calls.times_run("sum") <= 2 and calls.take() == ["Run"] * len(queries)

    distances = np.linalg.norm(host.astype(np.float64) - queries[:, None], axis=-1)
    assert found == np.argsort(distances)[:, :5].tolist()
    assert found == [index_of(host).nearest(query).tolist() for query in queries]


@pytest.mark.parametrize("name", ["kmeans.py", "nearest.py"])
def test_a_script_prints_the_same_either_way(name, monkeypatch, capsys):
    results = []
    for flags in ([], ["--numpy"]):
        monkeypatch.setattr(sys, "argv", [name, "--count", "500", *flags])
        runpy.run_path(EXAMPLES / name, run_name="__main__")
        _time, result = capsys.readouterr().out.splitlines()
        results.append(result)
    assert results[0] == results[1]
