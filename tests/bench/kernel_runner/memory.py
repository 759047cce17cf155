"""Times the loops of memory.c on several cores."""

import ctypes
import functools
import os
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from harness.daemon import BUILD
from kernel_runner.program import aligned

PASSES = 6  # In one call, so that waking the threads does not count.
REPEATS = 3  # The fastest counts.


@functools.lru_cache(maxsize=1)
def filled(size: int) -> np.ndarray:
    memory = aligned([size], np.dtype(np.uint8))
    memory[...] = 1
    return memory


def bandwidth(moved: int, copies: bool, cores: list[int], clock: Callable[[], float]) -> float:
    """Bytes a second, read plus written. With a kernel's footprint, the caches help both alike."""
    library = ctypes.CDLL(str(BUILD / "lib" / "libkernel_runner.so"))
    loop = library.bench_copy if copies else library.bench_read
    share = moved // len(cores) // 8192 * 8192
    part, start = share // 2 if copies else share, filled(share * len(cores)).ctypes.data

    def work(i: int) -> None:
        os.sched_setaffinity(0, {cores[i]})
        out, source = (ctypes.c_void_p(start + i * share + skip) for skip in (0, share - part))
        loop(out, source, ctypes.c_size_t(part), PASSES)

    with ThreadPoolExecutor(len(cores)) as pool:
        timer = timeit.Timer(lambda: list(pool.map(work, range(len(cores)))), timer=clock)
        return share * len(cores) * PASSES / min(timer.repeat(REPEATS, 1))
