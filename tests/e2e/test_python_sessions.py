"""The Python client's session: its lease, its thread, and the ways in which it ends."""

import contextlib
import select
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tensord
from harness.daemon import Daemon
from harness.mock import Mock
from harness.stock import wait_until
from harness.watch import failure, resident, wait_for_resident

EXPIRED = ("NOT_FOUND", "SESSION_EXPIRED")


@pytest.fixture(scope="module")
def daemon():
    with Daemon("--device", "cpu") as running:
        yield running


def threads():
    return {thread for thread in threading.enumerate() if thread.name == "tensord"}


def eventually(work):
    """Waits for the client to reconnect."""
    results = []

    def succeeds():
        try:
            results.append(work())
        except tensord.Error as error:
            if error.code != "UNAVAILABLE":
                raise
        return results

    wait_until(succeeds, "the link")
    return results[0]


@contextlib.contextmanager
def link_to(address):
    """A relay on loopback. While its event is clear it drops every connection."""
    host, port = address.rsplit(":", 1)
    up = threading.Event()
    up.set()

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with socket.create_connection((host, int(port))) as far, contextlib.suppress(OSError):
                other = {far: self.request, self.request: far}
                while up.is_set():
                    for end in select.select(list(other), [], [], 0.01)[0]:
                        if not (data := end.recv(65536)):
                            return
                        other[end].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}", up
        finally:
            up.clear()
            server.shutdown()


def test_each_client_names_its_own_session_but_not_on_a_stateless_call():
    with Mock() as mock:
        for _ in range(2):
            with tensord.connect(mock.address) as td:
                td.call("echo", [1])
                td.status()
                td.status()
    ids = [each.headers.get("tensord-session") for each in mock.received]
    assert ids[0] is ids[3] is None
    assert ids[1] == ids[2] != ids[4] == ids[5] and len(bytes.fromhex(ids[1])) == 16


@pytest.mark.parametrize("lease", [0, -1, np.nan, "10m", True])
def test_a_bad_lease_is_named(lease):
    failure(lambda: tensord.connect(lease=lease), "lease must be a positive number")


def test_the_session_and_its_thread_last_from_the_first_array_to_close(daemon):
    before = threads()
    with tensord.connect(daemon.address, lease=np.inf) as td:
        td.call("add", 1, 2)
        assert td.ls() == [] and td.status().sessions == 0 and threads() <= before
        x = td.put([1])
        assert td.status().sessions == 1 and len(threads() - before) == 1
    assert resident(daemon.address) == (0, 0) and threads() <= before
    for work in (x.numpy, (x + 1).numpy, lambda: td.put(1)):
        assert failure(work, "is closed")[0] == "FAILED_PRECONDITION"


def test_a_client_that_is_dropped_lasts_as_long_as_its_arrays(daemon):
    before = threads()
    x = tensord.connect(daemon.address).put([1, 2])
    assert (x * 2).tolist() == [2, 4]
    del x
    wait_until(lambda: threads() <= before, "the thread to end")
    with tensord.connect(daemon.address) as onlooker:
        assert onlooker.status().sessions == 0


def test_the_lease_is_renewed_across_a_dropped_link(daemon):
    with (
        link_to(daemon.address) as (address, up),
        tensord.connect(address, lease=2.4, retry=False) as td,
    ):
        x, y = td.put([1, 2]), td.put([3])
        time.sleep(0.6)
        up.clear()
        del y
        time.sleep(0.3)  # The first renewal, and the Free, meet no link.
        assert failure(x.numpy)[0] == "UNAVAILABLE"
        up.set()
        time.sleep(2.6)
        assert resident(daemon.address)[0] == 1 and x.tolist() == [1, 2]


def test_after_an_expiry_old_arrays_say_so_and_new_ones_work(daemon):
    with link_to(daemon.address) as (address, up), tensord.connect(address, lease=1) as td:
        x = td.put([1, 2], name="kept")
        lost, read = td.put([5]), x + 1
        read.numpy()
        up.clear()
        wait_for_resident(daemon.address, 1)
        up.set()
        eventually(td.status)
        for work in (lost.numpy, (x * 2).numpy, lambda: td.call("relu", x)):
            assert failure(work, "has expired.*Put them again") == EXPIRED
        assert (td.ref("kept") + read + td.put([10, 10])).tolist() == [13, 15]
        assert failure(x.numpy) == EXPIRED
        td.rm("kept")


def test_after_a_restart_a_handle_never_leads_to_other_data(tmp_path):
    flags = ("--listen", f"unix:{tmp_path}/s", "--device", "cpu")
    with tensord.connect(flags[1]) as td:
        with Daemon(*flags):
            old = td.put([1])
        with Daemon(*flags):
            new = eventually(lambda: td.put([2]))
            assert failure((old + new).numpy, "restarted") == EXPIRED
            assert new.tolist() == [2]


def child(script, daemon, **options):
    prologue = "import os, signal, sys, numpy, tensord\ntd = tensord.connect(sys.argv[1])\n"
    command = [sys.executable, "-c", prologue + script, daemon.address]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)


def output_of(script, daemon, timeout):
    with child(script, daemon) as process:
        try:
            output = process.communicate(timeout=timeout)[0]
        finally:
            process.kill()
    assert process.returncode == 0, output
    return output


FORKING = """
x = td.put([1, 2])
if not os.fork():
    for work in (x.numpy, (x + 1).numpy, lambda: td.put(1), td.status):
        try:
            work()
        except tensord.Error as error:
            print(error.code, "fork" in str(error), flush=True)
    del x
    td.close()
    os._exit(0)
os.wait()
print(x.tolist())
"""


def test_a_forked_child_is_told_and_an_exit_frees_the_arrays(daemon):
    output = output_of(FORKING, daemon, timeout=60)
    assert output == "FAILED_PRECONDITION True\n" * 4 + "[1, 2]\n"
    assert resident(daemon.address) == (0, 0)


UPLOADING = """
signal.signal(signal.SIGINT, signal.default_int_handler)
block = numpy.broadcast_to(numpy.arange(7, dtype="u1"), (3 << 23, 7))
try:
    while True:
        td.call("max", block)
except KeyboardInterrupt:
    print("interrupted", flush=True)
    sys.stdin.readline()
    print(td.put([7]).tolist())
"""


def test_ctrl_c_in_an_upload_leaves_nothing(daemon):
    with (
        tensord.connect(daemon.address) as onlooker,
        child(UPLOADING, daemon, stdin=subprocess.PIPE) as process,
    ):
        try:
            wait_until(lambda: onlooker.status().devices[0].memory_used > 2**27, "the upload")
            process.send_signal(signal.SIGINT)
            assert process.stdout.readline() == "interrupted\n"
            wait_until(lambda: not onlooker.status().devices[0].memory_used, "its memory")
            assert process.communicate("\n", 60)[0] == "[7]\n"
        finally:
            process.kill()


COMPUTING = """
signal.signal(signal.SIGINT, signal.default_int_handler)
x = td.put(numpy.ones((1 << 20, 1), "f4"))
try:
    float(td.op("tanh", x + x.T).sum())  # It would take many minutes.
except KeyboardInterrupt:
    sys.stdin.readline()
    print(float(x.sum()))
"""


def test_ctrl_c_in_a_read_ends_the_daemons_work(daemon):
    with (
        tensord.connect(daemon.address) as onlooker,
        child(COMPUTING, daemon, stdin=subprocess.PIPE) as process,
    ):
        try:
            wait_until(lambda: onlooker.status().devices[0].running, "the job")
            process.send_signal(signal.SIGINT)
            wait_until(lambda: not onlooker.status().devices[0].running, "its end")
            assert process.communicate("\n", 60)[0] == "1048576.0\n"
        finally:
            process.kill()


INTERRUPTED_EVERYWHERE = """
import itertools, threading
sys.unraisablehook = lambda _: None
x, large = td.put([1]), numpy.ones(10_000)

def interrupts(work, point):
    # Python looks for signals as a function begins, and after one in C has returned.
    points = itertools.count()
    def hook(frame, event, _):
        if event in ("call", "c_return") and next(points) == point:
            raise KeyboardInterrupt
    try:
        sys.setprofile(hook)
        work()
        sys.setprofile(None)
    except KeyboardInterrupt:
        pass
    return next(points) > point

for work in (td.ls, lambda: td.put(large)):
    for point in itertools.count():
        more = interrupts(work, point)
        other = threading.Thread(target=td.ls)
        other.start()
        other.join()
        if not more:
            break
    print(point > 50, x.tolist())
"""


def test_ctrl_c_at_any_moment_leaves_the_client_usable_by_every_thread(daemon):
    output = output_of(INTERRUPTED_EVERYWHERE, daemon, timeout=120)
    assert output == "True [1]\n" * 2
    assert resident(daemon.address) == (0, 0)


WATCHING_FINALIZERS = """
import gc, threading, grpc._channel
gc.disable()
finalize, on_main = grpc._channel._Rendezvous.__del__, []

def watched(call):
    on_main.append(threading.get_ident() == threading.main_thread().ident)
    finalize(call)

grpc._channel._Rendezvous.__del__ = watched
"""
FAILING_STREAMS = """
for work in (lambda: td.get("absent"), lambda: td.put(large, device="cuda:9")):
    try:
        work()
    except tensord.Error:
        print("refused")
gc.collect()
print(len(on_main) > 2, sum(on_main))
"""


def test_no_finalizer_of_a_stream_runs_where_ctrl_c_could_leave_its_lock_held(daemon):
    output = output_of(
        WATCHING_FINALIZERS + INTERRUPTED_EVERYWHERE + FAILING_STREAMS, daemon, timeout=120
    )
    assert output.splitlines()[2:] == ["refused", "refused", "True 0"]
