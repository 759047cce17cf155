"""Real models, served, agree with ONNX Runtime as the batch and the sequence change."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from harness.daemon import ROOT
from harness.lowering import lower_and_run
from harness.models import ModelClient, serve_models

# Each with the count of attentions, norms and convolutions that it must come to.
EXPORTED = {
    "resnet18": (0, 0, 20),
    "distilgpt2": (6, 13, 0),
    "resnet50-ts17": (0, 0, 53),
    "vitbase": (12, 25, 1),
    "reranker-ts17": (6, 13, 0),
    "sst2": (6, 13, 0),
    "distilbert-ts14": (2, 5, 0),
    "roberta-dynamo23": (2, 5, 0),
    "mpnet": (2, 5, 0),
    "t5-ts14": (2, 5, 0),
    "gpt2-ts14": (2, 5, 0),
    "llama": (2, 5, 0),
    "deberta-ts17": (2, 5, 0),
    "vit": (2, 5, 1),
    "efficientnet-ts11": (0, 0, 81),
}


def fetch(name, tmp_path):
    """Gives a folder of models with only that one. TENSORD_TEST_MODELS keeps exports between runs,
    and TENSORD_TORCH_PYTHON names a Python that has PyTorch."""
    kept = Path(os.environ.get("TENSORD_TEST_MODELS", tmp_path / "kept"))
    python = os.environ.get("TENSORD_TORCH_PYTHON") if name in EXPORTED else sys.executable
    if not (kept / name / "1" / "model.onnx").exists():
        if not python:
            pytest.skip("exporting it needs TENSORD_TORCH_PYTHON")
        command = [python, ROOT / "tests" / "models" / "export.py", kept, name]
        done = subprocess.run(command, capture_output=True, text=True, timeout=1800)
        if "LocalEntryNotFoundError" in done.stderr:
            pytest.skip("Hugging Face cannot be reached")
        assert done.returncode == 0, done.stderr
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / name).symlink_to((kept / name).resolve())
    return tmp_path / "models"


def make_inputs(session, batch, length):
    random = np.random.default_rng(batch * length)
    lengths = np.linspace(length, 1, batch).astype(int)
    made = {
        "input_ids": random.integers(5, 1000, (batch, length)),
        "attention_mask": (np.arange(length) < lengths[:, None]).astype(np.int64),
        "token_type_ids": random.integers(0, 2, (batch, length)),
        "images": random.standard_normal((batch, 3, 224, 224), np.float32),
    }
    return {port.name: made[port.name] for port in session.get_inputs()}


def check(name, tmp_path, fused):
    root = fetch(name, tmp_path)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(root / name / "1" / "model.onnx", options)
    with serve_models(root) as daemon, ModelClient(daemon.address) as client:
        client.load(name)
        for batch, length in [(1, 1), (3, 7), (1, 70), (2, 6), (3, 7)]:
            inputs = make_inputs(session, batch, length)
            (got,) = client.infer(name, inputs).values()
            (want,) = session.run(None, inputs)
            np.testing.assert_allclose(got, want, rtol=0, atol=1e-3, strict=True)
    ops = lower_and_run(root / name / "1", list(inputs.values())).ops
    assert (ops["attention"], ops["layer_norm"] + ops["rms_norm"], ops["conv"]) == fused
    return ops


def test_minilm(tmp_path):
    ops = check("minilm", tmp_path, (6, 13, 0))
    assert (ops["matmul"], ops["erf"], ops["gelu_erf"], ops["add"]) == (36, 0, 0, 2)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXPORTED)
def test_an_export(tmp_path, name):
    check(name, tmp_path, EXPORTED[name])
