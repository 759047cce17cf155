"""Directs the GPUs of puppet_gpu.c, which says what each order means."""

from contextlib import contextmanager

from harness.daemon import BUILD, Daemon
from harness.stock import Client, wait_until


class Puppet:
    def __init__(self, folder):
        self._folder = folder
        self.env = {
            "TENSORD_CUDA_MODULE": str(BUILD / "testbin" / "libpuppet_gpu.so"),
            "PUPPET_GPU_DIR": str(folder),
        }

    @contextmanager
    def serving(self, *flags):
        """A daemon and a client. The launches of the self-check are forgotten."""
        with Daemon(*flags, env=self.env) as daemon, Client(daemon.address) as client:
            (self._folder / "launches").write_text("")
            yield daemon, client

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
