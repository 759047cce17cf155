"""Runs the commands of docs/embeddings.md in one shell."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from harness.daemon import TENSORD
from harness.guides import blocks, run_script

PAGE = "embeddings.md"
SLOW = os.environ.get("TENSORD_SLOW_TESTS")
SENTENCES = [
    "The cat sat on the mat.",
    "",
    "  Ünïcödé, 東京 and\temoji 🙂 [SEP] don't trip it.\n",
    "This one is cut short, since it says the same again and again. " * 30,
]


def follow_the_guide(folder, afterwards=""):
    """Only the ports differ, and the packages are there. Where a reader waits, the script does."""
    pytest.importorskip("tokenizers")
    hub = pytest.importorskip("huggingface_hub")
    try:
        for name in ("onnx/model.onnx", "tokenizer.json"):
            hub.hf_hub_download("Xenova/all-MiniLM-L6-v2", name)
    except Exception as error:  # The types depend on the hub's HTTP library.
        pytest.skip(f"all-MiniLM-L6-v2 cannot be downloaded: {error}")

    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        ports = {"7411": a.getsockname()[1], "7412": b.getsockname()[1]}

    def moved(text):
        return re.sub("(?<=:)741[12]", lambda port: str(ports[port[0]]), text)

    (folder / "embed.py").write_text(moved(*blocks(PAGE, "python")))
    install, *steps = blocks(PAGE, "sh")
    assert install.startswith("pip install ")
    script = "set -eo pipefail\n"
    for step in steps:
        script += moved(step)
        if step.endswith("&\n"):
            script += "until grep -q ^ready out; do kill -0 $!; sleep .02; done\n"
    path = os.pathsep.join(
        [str(TENSORD.parent), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    no_proxy = ",".join(filter(None, ["127.0.0.1", os.environ.get("no_proxy")]))
    script += f"{afterwards}\nkill $!\nwait $!\n"
    return run_script(script, folder, {"PATH": path, "no_proxy": no_proxy}, 300)


def test_the_guide_prints_what_it_says(tmp_path):
    printed = follow_the_guide(tmp_path)
    assert "last_hidden_state: f32 [-1,-1,384]" in printed and '"last_hidden_state"' in printed
    assert blocks(PAGE, "text")[0] in printed


@pytest.mark.skipif(not SLOW, reason="it needs PyTorch; TENSORD_SLOW_TESTS=1 runs it")
def test_the_vectors_are_those_of_sentence_transformers(tmp_path):
    """TENSORD_TORCH_PYTHON may name another interpreter that has the package."""
    python = os.environ.get("TENSORD_TORCH_PYTHON", sys.executable)
    if python == sys.executable:
        pytest.importorskip("sentence_transformers")
    (tmp_path / "s.json").write_text(json.dumps(SENTENCES))
    save = 'import json, numpy; numpy.save("{}", embed(json.load(open("s.json"))))'
    follow_the_guide(tmp_path, f"python -c 'from embed import embed; {save.format('ours')}'")
    peer = "import sentence_transformers as s; "
    peer += "embed = s.SentenceTransformer('sentence-transformers/all-MiniLM-L6-v2').encode; "
    subprocess.run([python, "-c", peer + save.format("theirs")], cwd=tmp_path, check=True)
    ours, theirs = (np.load(tmp_path / f"{name}.npy") for name in ("ours", "theirs"))
    print(f"the largest difference is {np.abs(ours - theirs).max():.2g}")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5)
