"""Runs every command of docs/sharing.md in one shell, and the examples of docs/config.md."""

import os
import re
import socket
import subprocess

from harness.daemon import TENSORD
from harness.guides import blocks, run_script
from harness.mock import make_certificate

ENV = {"PATH": f"{TENSORD.parent}:{os.environ['PATH']}"}


def test_the_guide(tmp_path, no_ambient_proxy):
    """Only the address differs. Where a reader waits for the daemon, the script does."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    script = "set -eo pipefail\n"
    script += (
        'await() { until [ "$(grep -c "$1" out)" -ge "$2" ]; do kill -0 $!; sleep .02; done; }\n'
    )
    for block in blocks("sharing.md", "sh"):
        script += re.sub(r"(0\.0\.0\.0|gpubox\.lab):7411", address, block)
        if block.endswith("&\n"):
            script += "await ^ready 1\n"
        if "-HUP" in block:
            script += f"await 'reloaded the settings' {script.count('-HUP')}\n"
    script += "tensorctl --token-file intern.token run add 40 2\nkill $!\nwait $!\n"

    printed = run_script(script, tmp_path, ENV, 120)
    for part in ("ok tenants=3 tls=on", "[2. 3.]", "[2. 1.]", "speech", "ok tenants=4", "\n42\n"):
        assert part in printed
    assert "tdk_" not in printed


def test_the_config_page(tmp_path):
    make_certificate(tmp_path, "server")
    (example,), (transcript,) = blocks("config.md", "yaml"), blocks("config.md", "console")
    (tmp_path / "tensord.yaml").write_text(example)
    steps = re.findall(r"^\$ (.*--check-config)\n(.*\n)", transcript, re.M)
    assert len(steps) == transcript.count("$ ")
    for command, expected in steps:
        done = subprocess.run(
            ["bash", "-c", command], cwd=tmp_path, env=ENV, capture_output=True, text=True
        )
        assert expected in (done.stdout, done.stderr)
