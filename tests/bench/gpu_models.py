"""Serves three networks in each precision, and compares results and latency with eager PyTorch's.

    python3 tests/bench/gpu_models.py [--device cuda:0] [--rehearse] [minilm] [resnet18] [gpt2]

Each network has a process, and each precision a daemon. All get ready at once, and are then timed
one at a time. The exit status is 1 for a wrong result or a failure, and not for a missed target.
--rehearse takes tiny networks and few calls, and leaves PyTorch on the CPU.
"""

import argparse
import copy
import json
import multiprocessing
import os
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import traceback
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from harness.daemon import TENSORCTL, Daemon

NETWORKS = ("minilm", "resnet18", "gpt2")
# The norm of the error over that of PyTorch's result in f32 on the CPU.
TOLERANCES = {"f32": 1e-4, "f16": 1e-2, "bf16": 8e-2}
TARGET = 1 / 3
# A plan's first launch is step by step, its second is recorded, and later ones only replay.
CALLS = ("first", "recorded", "replayed", "batch of 2")
# From where the module comes, and whether the dynamo exporter is used, in order of preference.
RECIPES = ((True, False), (False, False), (False, True))
# A daemon that fails or is wrong is followed by one with each of these, to show what is at fault.
FALLBACKS = ({"TENSORD_CUDA_GRAPHS": "0"}, {"TENSORD_CUBLASLT": "none"})
# For a call that may compile, and for one measurement. A daemon that hangs must not stop the rest.
FIRST_CALL_SECONDS, MEASURING_SECONDS = 40, 10
BEGAN = time.monotonic()


def say(text: str) -> None:
    os.write(1, f"[{time.monotonic() - BEGAN:4.1f} s] {text}\n".encode())


def median_us(call: Callable[[], object], count: int) -> float:
    times = []
    for _ in range(count + count // 4):
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return statistics.median(times[-count:]) * 1e6


def relative_error(got: Any, wanted: Any) -> float:
    import numpy as np

    assert got.shape == wanted.shape, f"the shape is {got.shape} and not {wanted.shape}"
    return float(np.linalg.norm(got.astype(np.float64) - wanted) / np.linalg.norm(wanted))


class Served:
    """One network in one precision, on a daemon of its own."""

    def __init__(self, name: str, precision: str, options: argparse.Namespace) -> None:
        self.name, self.precision, self.options = name, precision, options
        self.title = f"{name} {precision}"
        self.daemon: Daemon | None = None
        self.answered = self.right = self.sound = False

    def start(self, exported: Path, env: dict[str, str], stack: ExitStack) -> None:
        import tensord

        root = exported.with_name(f"{exported.name}-{self.precision}")
        if not root.exists():
            shutil.copytree(exported, root / self.name / "1")
        (root / self.name / "config.pbtxt").write_text(
            f'parameters {{ key: "precision" value {{ string_value: "{self.precision}" }} }}\n'
        )
        cache = os.environ.get("TENSORD_TEST_KERNEL_CACHE", exported.with_name("kernels"))
        flags = ("--models", root, "--device", self.options.device, "--kernel-cache", cache)
        self.daemon = stack.enter_context(Daemon(*flags, env=env))
        self.client = stack.enter_context(tensord.connect(self.daemon.address))
        (model,) = self.client.models()
        assert model.state == "READY", model.reason
        assert (model.device, model.precision) == (self.options.device, self.precision), model

    def infer(self, inputs: dict[str, Any], seconds: float) -> Any:
        timeout = None if self.options.rehearse else seconds
        return self.client.infer(self.name, inputs, timeout=timeout)["output"]

    def check(self, cases: list[tuple[dict[str, Any], Any]]) -> None:
        errors, seconds = [], []
        for inputs, wanted in cases:
            began = time.monotonic()
            got = self.infer(inputs, FIRST_CALL_SECONDS)
            seconds.append(time.monotonic() - began)
            errors.append(relative_error(got, wanted))
        self.answered = True
        self.right = all(error <= TOLERANCES[self.precision] for error in errors)
        calls = ", ".join(
            f"{call} {error:.1e} in {each * 1000:.0f} ms"
            for call, error, each in zip(CALLS, errors, seconds, strict=True)
        )
        say(f"{self.title} is {'right' if self.right else 'WRONG'}: {calls}")

    def get_ready(self, exported: Path, cases: list[Any], stack: ExitStack) -> None:
        for env in ({}, *FALLBACKS):
            self.title = " ".join([self.name, self.precision, *map("=".join, env.items())])
            self.answered = self.right = loaded = False
            try:
                self.start(exported, env, stack)
                loaded = True
                self.check(cases)
            except Exception as error:
                say(f"{self.title} FAILED: {error!r}\n{self.log()[-1500:]}")
            notes = re.findall(r"cuda:\d+ ((?:uses|does not|stops|runs a|replays).*)", self.log())
            if notes:
                say(f"{self.title} {' | '.join(dict.fromkeys(notes))}")
            self.sound = self.right and not env
            if self.right or not loaded:
                return

    def log(self) -> str:
        return self.daemon.log() if self.daemon else ""

    def used(self) -> str:
        signs = {"cuBLASLt": "uses cuBLASLt", "cuDNN": "uses cuDNN", "graph": "replays plans"}
        return "+".join(name for name, sign in signs.items() if sign in self.log()) or "none"

    def tensorctl(self, *words: str) -> Any:
        assert self.daemon
        command = [TENSORCTL, *words, "--json", "--addr", self.daemon.address]
        timeout = None if self.options.rehearse else MEASURING_SECONDS
        done = subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=timeout)
        return json.loads(done.stdout)

    def totals(self) -> tuple[float, ...]:
        """The daemon's count of requests, and the microseconds that they queued and computed."""
        (model,) = self.tensorctl("models")["models"]
        count = model["requests"]
        return count, count * model["mean_queue_us"], count * model["mean_compute_us"]

    def time_tensorctl(self, inputs: dict[str, Any], count: int) -> tuple[float, float, float]:
        """The median latency, and the daemon's own means for queueing and computing."""
        words = ["--no-check", "--model", self.name, "--requests", str(count), "--warmup", "100ms"]
        words += [f"--shape={k}={'x'.join(map(str, x.shape))}" for k, x in inputs.items()]
        before = self.totals()
        latency = float(self.tensorctl("bench", *words)["latency_us"]["p50"])
        calls, queued, computed = (b - a for a, b in zip(before, self.totals(), strict=True))
        return latency, queued / calls, computed / calls


def time_eager(network: Any, inputs: dict[str, Any], served: Served, count: int) -> float:
    """Its inputs are on the device already, and its result stays there."""
    import torch

    device = "cpu" if served.options.rehearse else served.options.device
    dtype = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}[served.precision]
    module = copy.deepcopy(network.module).to(device, dtype)
    tensors = [torch.from_numpy(x).to(device) for x in inputs.values()]
    tensors = [x.to(dtype) if x.is_floating_point() else x for x in tensors]

    def call() -> None:
        module(*tensors)
        if device != "cpu":
            torch.cuda.synchronize(device)

    with torch.inference_mode():
        return median_us(call, count)


def serve(
    name: str, recipe: tuple[bool, bool], options: argparse.Namespace, stack: ExitStack
) -> tuple[Any, list[Served], dict[str, Any]]:
    import gpu_networks
    import torch

    say(f"{name} has PyTorch {torch.__version__}")
    network = gpu_networks.build(name, options.rehearse, stock=recipe[0])
    exported = Path(stack.enter_context(tempfile.TemporaryDirectory()), "exported")
    exported.mkdir()
    gpu_networks.export(network, str(exported / "model.onnx"), dynamo=recipe[1])
    say(f"{name} is exported from {network.source}")
    cases = []
    for call in CALLS:
        inputs = network.draw(call == CALLS[-1])
        with torch.inference_mode():
            wanted = network.module.eval()(*inputs.values()).numpy()
        cases.append(({key: x.numpy() for key, x in inputs.items()}, wanted))
    served = [Served(name, precision, options) for precision in TOLERANCES]
    with ThreadPoolExecutor() as threads:
        for each in served:
            threads.submit(each.get_ready, exported, cases, stack)
        # PyTorch loads its own libraries meanwhile.
        for each in served:
            with suppress(Exception):  # It will be reported when it is timed.
                time_eager(network, cases[0][0], each, 1)
    assert any(each.answered for each in served), "it was served in no precision"
    return network, served, cases[0][0]


def measure(network: Any, served: Served, inputs: dict[str, Any]) -> str:
    count = served.options.calls
    from_python = median_us(lambda: served.infer(inputs, MEASURING_SECONDS), count)
    say(f"{served.title} takes {from_python:.0f} us from Python")
    eager = time_eager(network, inputs, served, count)
    say(f"{served.title} takes {eager:.0f} us in eager PyTorch")
    ours, queued, computed = served.time_tensorctl(inputs, 2 * count)
    return (
        f"{served.title:14} tensorctl {ours:5.0f} us (queue {queued:.0f}, compute {computed:.0f}),"
        f" Python {from_python:5.0f} us, eager"
        f" {network.source} {eager:5.0f} us: ratio {ours / eager:.2f}"
        f" ({'met' if ours / eager <= TARGET else 'missed'}), {from_python / eager:.2f} from"
        f" Python; used {served.used()}{'' if served.right else '; WRONG'}"
    )


def work(name: str, options: argparse.Namespace, parent: Connection) -> None:
    """Tells the parent when it is ready, waits for its turn, and sends how many were right."""
    import tensord  # noqa: F401 - before several threads want it
    import torch

    warnings.simplefilter("ignore")
    torch.set_num_threads(min(4, os.cpu_count() or 1))
    for recipe in RECIPES[name == "resnet18" :]:
        with ExitStack() as stack:
            try:
                network, served, inputs = serve(name, recipe, options, stack)
            except Exception:
                say(f"{name} tries another way, after this:\n{traceback.format_exc()[-1200:]}")
                continue
            parent.send("ready")
            parent.recv()
            for each in served:
                try:
                    if each.answered:
                        say(measure(network, each, inputs))
                except Exception as error:
                    each.sound = False
                    say(f"{each.title} FAILED to be timed: {error!r}")
            parent.send(sum(each.sound for each in served))
            parent.recv()  # Stopping the daemons now would disturb the others.
            return


def receive(pipe: Connection, seconds: float | None) -> Any:
    """Gives None if the other process has ended, or is late."""
    try:
        return pipe.recv() if pipe.poll(seconds) else None
    except EOFError:
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=NETWORKS)
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--rehearse", action="store_true")
    parser.add_argument("--calls", type=int, help="How many are timed")
    parser.add_argument("--patience", type=float, help="Seconds before timing starts regardless")
    options = parser.parse_args()
    options.calls = options.calls or (2 if options.rehearse else 80)
    if unknown := set(options.networks) - set(NETWORKS):
        parser.error(f"there is no network {unknown.pop()}")

    pipes, workers = [], []
    for name in options.networks:
        pipe, theirs = multiprocessing.Pipe()
        workers.append(
            multiprocessing.get_context("fork").Process(target=work, args=(name, options, theirs))
        )
        workers[-1].start()
        theirs.close()
        pipes.append(pipe)

    def patience() -> float | None:
        return options.patience and max(0, BEGAN + options.patience - time.monotonic())

    ready = [pipe for pipe in pipes if receive(pipe, patience())]
    if len(ready) < len(pipes):
        say("not every network is ready, which may disturb the times of the others")
    right = 0
    for pipe in ready + [pipe for pipe in pipes if pipe not in ready]:
        if pipe in ready or receive(pipe, None):
            pipe.send("go")
            right += receive(pipe, None) or 0
    count = len(pipes) * len(TOLERANCES)
    print(f"{right} of {count} served networks agree with PyTorch", flush=True)
    for pipe in pipes:
        with suppress(OSError):
            pipe.send("stop")
    for worker in workers:
        worker.join()
    return int(right < count or any(worker.exitcode for worker in workers))


if __name__ == "__main__":
    sys.exit(main())
