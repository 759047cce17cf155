"""Times served MiniLM in f16 beside PyTorch replaying a CUDA graph, and prints Markdown.

The target is held between like and like: a whole call of the daemon, and a replay between copies of
the same tensors from and to pinned memory. The daemon's time on the device and the bare replay are
given too. Only a wrong result or a failure makes the exit status 1.
"""

import argparse
import copy
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

import gpu_networks
import torch
from gpu_models import FIRST_CALL_SECONDS, TOLERANCES, Served, median_us, relative_error
from measure import compare, print_head, print_row

BATCHES = (1, 64)


def capture(work: Callable[[], object]) -> Callable[[], object]:
    """A graph may hold no first use of a library, so the work runs a few times before."""
    aside = torch.cuda.Stream()
    aside.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(aside):
        for _ in range(3):
            work()
    torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        work()
    return graph.replay


def time_replay(
    module: torch.nn.Module, inputs: gpu_networks.Inputs, options: argparse.Namespace
) -> tuple[float, float, torch.Tensor]:
    """Gives the microseconds with the copies and without, and the result."""
    device = "cpu" if options.rehearse else options.device
    module = copy.deepcopy(module).to(device, torch.float16)
    hosts = [x if options.rehearse else x.pin_memory() for x in inputs.values()]
    resident = [torch.ones_like(x, device=device) for x in hosts]
    outputs = {}

    def forward() -> None:
        outputs["states"] = module(*resident).float()

    forward()
    result = torch.empty(outputs["states"].shape, pin_memory=not options.rehearse)
    replay = forward if options.rehearse else capture(forward)

    def bare() -> None:
        replay()
        if not options.rehearse:
            torch.cuda.synchronize()

    def with_copies() -> None:
        for x, host in zip(resident, hosts, strict=True):
            x.copy_(host, non_blocking=True)
        replay()
        result.copy_(outputs["states"])  # It waits.

    return median_us(with_copies, options.calls), median_us(bare, options.calls), result


def measure(network: gpu_networks.Network, served: Served, batch: int) -> bool:
    """Prints a row, and says whether both sides agree with f32 on the CPU."""
    draws = [network.draw(False) for _ in range(batch)]
    inputs = {name: torch.cat([each[name] for each in draws]) for name in draws[0]}
    arrays = {name: x.numpy() for name, x in inputs.items()}
    wanted = network.module(*inputs.values()).numpy()
    # The third call is the first that the daemon only replays.
    results = [served.infer(arrays, FIRST_CALL_SECONDS) for _ in range(3)]
    ours, _, computed = served.time_tensorctl(arrays, served.options.calls)
    copied, bare, result = time_replay(network.module, inputs, served.options)
    right = all(relative_error(x, wanted) <= TOLERANCES["f16"] for x in (*results, result.numpy()))
    cells = [f"{each:.0f}" for each in (ours, computed, copied, bare)] + compare(copied / ours, 1)
    shown = ["-"] * len(cells) if served.options.rehearse else cells
    print_row([f"{batch} x {wanted.shape[1]}{'' if right else ', WRONG'}", *shown])
    return right


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="a tiny network, and no graph")
    options = parser.parse_args()
    options.device, options.calls = "cuda:0", 2 if options.rehearse else 100
    warnings.simplefilter("ignore")
    # The network of the transformers package may read its mask on the host, which no graph can.
    network = gpu_networks.build("minilm", options.rehearse, stock=False)
    served = Served("minilm", "f16", options)
    with ExitStack() as stack:
        exported = Path(stack.enter_context(tempfile.TemporaryDirectory()), "exported")
        exported.mkdir()
        gpu_networks.export(network, str(exported / "model.onnx"), dynamo=False)
        served.start(exported, {}, stack)
        columns = "tensord (µs)", "On the device", "PyTorch", "Bare replay", "Speed", "Target"
        print_head("MiniLM in f16", *columns)
        right = sum(measure(network, served, batch) for batch in BATCHES)
        print(f"\n{right} of {len(BATCHES)} batches agree with PyTorch; used {served.used()}")
    return int(right < len(BATCHES))


if __name__ == "__main__":
    sys.exit(main())
