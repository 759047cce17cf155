"""Keeps Ctrl-C from leaving one of grpcio's locks held, which would stop every other thread.

grpcio takes them through `threading.Condition` and `contextlib`, whose ``with`` is Python code.
So a signal can be raised after a lock is taken and before the block has begun.
"""

import _thread
import contextlib
import queue
import threading
import traceback
import weakref
from collections.abc import Callable, Generator
from typing import Any, TypeVar

# A signal that lands on one of gRPC's threads does not end the main thread's wait.
SIGNAL_POLL_SECONDS = 0.1

_Result = TypeVar("_Result")


def unary(send: Callable[[], _Result]) -> _Result:
    """Makes a blocking call. A second thread would cost too much here, so the harm is undone."""
    try:
        return send()
    except BaseException as error:
        _undo(error)
        raise


def _undo(error: BaseException) -> None:
    """In the frame that caught the error, a name for another frame would make a cycle."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if frame.f_code.co_name in ("__enter__", "__exit__"):
            _let_go(frame.f_locals.get("self"))


def _let_go(manager: object) -> None:
    if isinstance(manager, threading.Condition):
        with contextlib.suppress(RuntimeError):  # This thread does not hold it.
            manager.release()
    elif isinstance(generator := getattr(manager, "gen", None), Generator):
        generator.close()


def stream(start: Callable[[], Any], finish: Callable[[Any], _Result]) -> _Result:
    """Starts a streaming call and sees it through, or cancels it.

    The main thread, which alone gets signals, leaves that to another and only waits. The call's
    finalizer takes a lock too, so `finish` gets a weak proxy, and no traceback keeps the call.
    """
    calls: list[Any] = []
    given_up = False

    def cancel() -> None:
        for call in calls:
            call.cancel()

    def run() -> _Result:
        calls.append(start())
        try:
            if given_up:
                cancel()
            return finish(weakref.proxy(calls[0]))
        finally:
            calls.pop().cancel()

    if threading.current_thread() is not threading.main_thread():
        return run()
    outcomes: queue.SimpleQueue[_Result | Exception] = queue.SimpleQueue()

    def report() -> None:
        try:
            outcomes.put(run())
        except Exception as error:
            outcomes.put(error)

    try:
        # Thread.start() itself waits on a Condition.
        _thread.start_new_thread(threading.Thread(target=report, daemon=True).start, ())
        while True:
            with contextlib.suppress(queue.Empty):
                outcome = outcomes.get(timeout=SIGNAL_POLL_SECONDS)
                break
    except BaseException:
        given_up = True
        if calls:
            _thread.start_new_thread(cancel, ())
        raise
    if isinstance(outcome, Exception):
        try:
            raise outcome
        finally:
            del outcome
    return outcome
