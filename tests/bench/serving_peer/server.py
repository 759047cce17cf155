"""Runs the Triton server that nvidia-pytriton carries, without PyTriton's own proxy in between."""

import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

from harness.web import get

ASK_PYTHON = """
import json, sysconfig
print(json.dumps([sysconfig.get_path("purelib"), sysconfig.get_config_var("LIBDIR"),
                  sysconfig.get_python_version()]))
"""


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [sock.getsockname()[1] for sock in held]


def is_ready(server):
    with suppress(OSError):
        return get(server, "/v2/health/ready").code == 200
    return False


@contextmanager
def serve_with_triton(venv, root):
    """Each model under root has 1/model.onnx and a full config. Gives what a Daemon has."""
    answer = subprocess.check_output([venv / "bin" / "python", "-c", ASK_PYTHON])
    packages, libraries, version = json.loads(answer)
    triton = Path(packages) / "pytriton" / "tritonserver"
    stub = triton / "python_backend_stubs" / version / "triton_python_backend_stub"
    backends = shutil.copytree(triton / "backends", root.with_name("backends"))
    shutil.copy(stub, backends / "python")
    libraries += f":{packages}/nvidia_pytriton.libs"
    for folder in root.iterdir():
        shutil.copy(Path(__file__).with_name("model.py"), folder / "1")
        with (folder / "config.pbtxt").open("a") as config:
            config.write('backend: "python"\n')
    ports = dict(zip(("grpc", "http"), free_ports(2), strict=True))
    command = [triton / "bin" / "tritonserver", f"--model-repository={root}"]
    command += [f"--backend-directory={backends}", "--allow-metrics=false"]
    for protocol, port in ports.items():
        command += [f"--{protocol}-address=127.0.0.1", f"--{protocol}-port={port}"]
    path = f"{venv.absolute() / 'bin'}:{os.environ['PATH']}"  # The backend finds its Python there.
    env = {**os.environ, "PATH": path, "LD_LIBRARY_PATH": libraries}
    with tempfile.TemporaryFile("a+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=env)
        address, http = (f"127.0.0.1:{port}" for port in ports.values())
        server = SimpleNamespace(process=process, address=address, http=http)
        try:
            deadline = time.monotonic() + 180
            while not is_ready(server):
                if process.poll() is not None or time.monotonic() > deadline:
                    log.seek(0)
                    raise RuntimeError(f"Triton did not start:\n{log.read()}")
                time.sleep(0.2)
            yield server
        finally:
            process.terminate()
            process.wait()
