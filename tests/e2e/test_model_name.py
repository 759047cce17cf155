"""--model-name: which folders are one model's own, and which stay repositories."""

import subprocess

import numpy as np
import pytest
from harness.daemon import TENSORD
from harness.models import ModelClient, one_op_model, serve_models

NEGATE = one_op_model("Neg").SerializeToString()
SAME = one_op_model().SerializeToString()
X = np.array([1, -2], "f4")

LAYOUTS = {
    "model.onnx": ({"model.onnx": NEGATE, "model_int8.onnx": SAME, "notes/a": b""}, {"mine": "1"}),
    "any file": ({"net.onnx": NEGATE, "README.md": b""}, {"mine": "1"}),
    "versions": ({"3/model.onnx": NEGATE, "stray.onnx": SAME}, {"mine": "3"}),
    "config": (
        {"config.pbtxt": b'default_model_filename: "b.onnx"', "a.onnx": SAME, "b.onnx": NEGATE},
        {"mine": "1"},
    ),
    "repository": ({"a/2/model.onnx": NEGATE}, {"a": "2"}),
    "files": ({"a.onnx": NEGATE, "b.onnx": NEGATE}, {"a": "1", "b": "1"}),
}


@pytest.mark.parametrize(("files", "served"), LAYOUTS.values(), ids=LAYOUTS)
def test_the_layout_decides_the_names(tmp_path, files, served):
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    with serve_models(tmp_path, "--model-name=mine") as daemon, ModelClient(daemon.address) as user:
        assert set(user.index()) == set(served.items())
        for name in served:
            assert list(user.infer(name, {"x": X})["y"]) == [-1, 2]


def test_another_format_is_not_ready_until_it_is_replaced(tmp_path):
    (tmp_path / "model.safetensors").touch()
    with serve_models(tmp_path, "--model-name=mine") as daemon, ModelClient(daemon.address) as user:
        assert not user.ask("ServerReady").ready
        assert "in the safetensors format" in user.index()["mine", ""].reason
        (tmp_path / "net.onnx").write_bytes(NEGATE)
        user.load("mine")
        assert user.ask("ServerReady").ready
        assert list(user.infer("mine", {"x": X})["y"]) == [-1, 2]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--model-name=a"], "--model-name needs --models"),
        (["--model-name=a/b", "--models=."], "'a/b' cannot be a model's name"),
    ],
)
def test_a_name_that_cannot_be_used_is_refused(tmp_path, flags, cause):
    command = [TENSORD, "--check-config", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode
    assert cause in done.stderr
