"""The examples in docs/cli.md, run as they stand there."""

import os
import re
import subprocess

import numpy as np
import pytest
import safetensors.numpy
from harness.daemon import ROOT, TENSORCTL

MANUAL = (ROOT / "docs" / "cli.md").read_text()


def shell(script, daemon, folder):
    path = f"{TENSORCTL.parent}{os.pathsep}{os.environ['PATH']}"
    env = {**os.environ, "PATH": path, "TENSORD_ADDR": daemon.address}
    command = ["bash", "-eo", "pipefail", "-c", script]
    done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_transcripts(daemon, tmp_path):
    transcript = "".join(re.findall(r"```console\n(.*?)```", MANUAL, re.S))
    steps = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", transcript, re.M)
    assert steps
    for command, output in steps:
        assert shell(command, daemon, tmp_path) == output, command


def test_the_embedding_table_of_a_real_model(daemon, tmp_path):
    hub = pytest.importorskip("huggingface_hub")
    try:
        model = hub.hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", "model.safetensors")
    except Exception as error:  # The types depend on the hub's HTTP library.
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")
    (tmp_path / "model.safetensors").symlink_to(model)
    (script,) = re.findall(r"```sh\n(table=.*?)```", MANUAL, re.S)
    shell(script, daemon, tmp_path)

    with safetensors.safe_open(model, "np") as file:
        table = file.get_tensor("embeddings.word_embeddings.weight")
    assert (table.dtype, table.shape) == (np.float32, (30522, 384))
    mean, strongest, gates, totals = (
        np.load(tmp_path / f"{name}.npy") for name in ("mean", "strongest", "gates", "totals")
    )
    assert [a.dtype for a in (mean, strongest, gates, totals)] == ["f4", "i8", "f4", "f4"]
    np.testing.assert_array_equal(strongest, table.argmax(-1), strict=True)

    unit = table / np.linalg.norm(table.astype(np.float64), axis=1, keepdims=True)
    np.testing.assert_allclose(np.load(tmp_path / "cosines.npy"), unit @ unit[4937], atol=1e-6)

    # A pairwise sum of n terms is within log2(n) roundings of the sum of their magnitudes.
    exact, rounding = table.astype(np.float64), 2.0**-24
    assert np.all(np.abs(mean - exact.mean(0)) <= 16 * rounding * np.abs(exact).mean(0))
    np.testing.assert_allclose(totals, np.maximum(exact, 0).sum(1), rtol=9 * rounding)
    assert np.all(np.abs(gates - 1 / (1 + np.exp(-exact))) <= 4 * np.spacing(gates))
