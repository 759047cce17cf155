"""For tests that judge a stretch of time. A virtual machine's host may take the cores away for part
of it, and the right result is then another."""

import contextlib
import functools
import os
import threading
import time
import warnings

TICK, STALL, TRIES = 0.01, 0.05, 4  # The first two are seconds.


@contextlib.contextmanager
def watching():
    """Gives a list of the stalls, which is complete afterwards. Each core has its own witness."""
    stalls, done = [], threading.Event()

    def witness(core):
        os.sched_setaffinity(0, {core})
        last, ended = time.monotonic(), False
        while not ended:
            ended = done.wait(TICK)
            before, last = last, time.monotonic()
            if last - before > TICK + STALL:
                stalls.append(last - before - TICK)

    witnesses = [threading.Thread(target=witness, args=[core]) for core in os.sched_getaffinity(0)]
    for each in witnesses:
        each.start()
    try:
        yield stalls
    finally:
        done.set()
        for each in witnesses:
            each.join()


def again_after_a_stall(test):
    """Repeats a test that failed while the host stalled, and says so. It must pass in the end."""

    @functools.wraps(test)
    def repeat(*arguments, **fixtures):
        for _ in range(TRIES - 1):
            try:
                with watching() as stalls:
                    return test(*arguments, **fixtures)
            except AssertionError:
                if not stalls:
                    raise
            note = f"{test.__name__} is repeated: it failed during a stall of {max(stalls):.2f} s"
            warnings.warn(note, stacklevel=1)
        return test(*arguments, **fixtures)

    return repeat
