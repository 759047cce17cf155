"""Directs the GPUs of puppet_gpu.c, which says what each order means."""

from contextlib import contextmanager

import numpy as np

from harness.daemon import BUILD, Daemon
from harness.stock import Client, refusal, request, wait_until

RESTARTS = 2  # That one GPU may cause in ten minutes.


class Puppet:
    def __init__(self, folder):
        self._folder = folder
        self.env = {
            "TENSORD_CUDA_MODULE": str(BUILD / "testbin" / "libpuppet_gpu.so"),
            "PUPPET_GPU_DIR": str(folder),
        }

    @contextmanager
    def serving(self, *flags, worn=False):
        """A daemon and a client. The launches of the self-check are forgotten.

        A worn cuda:0 has used up its restarts, so its next fault leaves the process as it is.
        """
        with Daemon(*flags, env=self.env) as daemon:
            for _ in range(RESTARTS * worn):
                self.cause_restart(daemon)
            with Client(daemon.address) as client:
                self.forget_launches()
                yield daemon, client

    def cause_restart(self, daemon, address=None, **options):
        """Faults cuda:0 once, and waits until the daemon is back."""
        before = daemon.restarts()
        self.order("fault-once")
        with Client(address or daemon.address) as client:
            call = client.start(request("relu", np.ones(1, "f4"), device="cuda:0"), **options)
            assert refusal(call)[0] == "UNAVAILABLE"
        wait_until(lambda: daemon.restarts() > before, "the restart")

    def forget_launches(self):
        (self._folder / "launches").write_text("")

    def order(self, name):
        (self._folder / name).touch()

    def lift(self, name):
        (self._folder / name).unlink()

    def launches(self):
        return (self._folder / "launches").read_text().splitlines()

    def hold(self, client, message, **options):
        """Starts a call, and returns its future once its launch is being held."""
        self.order("hold")
        before = len(self.launches())
        future = client.start(message, **options)
        wait_until(lambda: len(self.launches()) > before, "the launch")
        return future
