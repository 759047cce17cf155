"""Tenants, killed clients, reloads and scrapes, all at once on one daemon over TLS."""

import os
import random
import resource
import subprocess
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
from fault.errands import ERRANDS
from fault.errands.inference import save_models
from fault.errands.visit import Visit
from fault.member import Member, Refused, refusal_of
from fault.mishaps import MISHAPS
from harness.daemon import TENSORCTL
from harness.mock import make_certificate
from harness.stock import wait_until
from harness.tenants import SharedDaemon

TENANTS = {
    "ann": {"memory": "128M"},
    "bob": {"memory": "128M", "weight": 3},
    "root": {"memory": "128M", "admin": True},
    "tight": {"memory": "300K", "max_queued": 2},
    "guest": {"memory": "128M"},  # Reloads remove it, and bring it back.
    "victim": {"memory": "128M", "max_lease": "1s"},
}
# What else than a right answer these tenants may get.
EXPECTED = {
    "tight": {"QUOTA", "TOO_LARGE"},
    "guest": {"BAD_TOKEN", "SESSION_EXPIRED", "UNKNOWN_TENSOR", "HUNG_UP"},
}
VICTIM_LOADS = ["add --shape 64", "add --shape 300000", "exp --shape 100000 --resident"]


class Crowd:
    """`done` counts what it has done. With a share, it and the daemon keep to so much of a core."""

    def __init__(self, folder, program, module, share, seed):
        self.done, self.share, self._seeds = Counter(), share, random.Random(seed)
        self._lock, self._stop = threading.Lock(), threading.Event()
        pairs = [make_certificate(folder, name) for name in ("first", "second")]
        self._identities = [{"cert": cert, "key": key} for cert, key in pairs]
        self._ca = folder / "both.pem"
        self._ca.write_text("".join(cert.read_text() for cert, _ in pairs))
        config = {
            "http": "127.0.0.1:0",
            "device": ["cpu", "cuda:0"] if module else "cpu",
            "threads": 8,  # That makes two network threads.
            "state_dir": folder / "state",
            "tls": self._identities[0],
            "models": folder / "models",
        }
        self._models = save_models(folder / "models", module)
        env = {"TENSORD_CUDA_MODULE": str(module or "")}
        flags = "--listen", "127.0.0.1:0", "--listen", f"unix:{folder}/socket"
        self.daemon = SharedDaemon(TENANTS, *flags, config=config, program=program, env=env)

    def member(self, name, local=False):
        daemon = self.daemon
        return Member(daemon.addresses[local], daemon.tokens[name], ca=self._ca, http=daemon.http)

    def cpu_seconds(self):
        """Of this process, the killed clients and the daemon."""
        fields = Path(f"/proc/{self.daemon.process.pid}/stat").read_text().rsplit(")")[-1].split()
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        own = sum(usage.ru_utime + usage.ru_stime for usage in usages)
        return own + (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def _goes_on(self, pause=0):
        if self.share:
            due = self._began + (self.cpu_seconds() - self._cpu_before) / self.share
            pause = max(pause, due - time.monotonic())
        return not self._stop.wait(pause)

    def _count(self, what):
        with self._lock:
            self.done[what] += 1

    def _visit(self, tenant, member, name, rng):
        errand = ERRANDS.get(name)
        device = rng.choice(self.daemon.devices) if not errand or errand.gpu else "cpu"
        try:
            with Visit(member, device) as visit:
                errand.run(visit) if errand else MISHAPS[name](visit, rng)
            self._count(name)
        except (grpc.RpcError, Refused) as error:
            code, reason, _ = refusal_of(error)
            if (reason or code) not in EXPECTED.get(tenant, ()):
                error.add_note(f"{tenant} met this in {name} on {device}")
                raise
            self._count(f"refused: {reason or code}")
            time.sleep(0.02)

    def _work(self, tenant, rng):
        """Takes all that the tenant may do in a random order, on new connections each time."""
        while self._goes_on():
            with self.member(tenant) as remote, self.member(tenant, local=True) as local:
                names = [name for name, e in ERRANDS.items() if tenant == "root" or not e.admin]
                names += MISHAPS
                for name in rng.sample(names, len(names)):
                    if not self._goes_on():
                        break
                    needs_local = name in ERRANDS and ERRANDS[name].local
                    self._visit(tenant, local if needs_local else remote, name, rng)

    def _kill_clients(self, rng):
        remote, local = self.daemon.addresses
        ways = [["--addr", remote, "--ca", self._ca], ["--addr", local, "--shared-memory"]]
        while self._goes_on(0.5):
            load = f"bench {rng.choice(VICTIM_LOADS)} --device cpu --rate 100 --duration 10s"
            with subprocess.Popen(
                [TENSORCTL, *load.split(), *rng.choice(ways)],
                env={"TENSORD_TOKEN": self.daemon.tokens["victim"]},
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
            ) as client:
                time.sleep(rng.random() * 0.4)
                client.kill()
                assert client.wait() == -9, client.stderr.read()
            self._count("killed client")

    def _reload(self, rng):
        while self._goes_on(0.4):
            if rng.random() < 0.25:
                assert not self.daemon.reload(text="tenants: [")
                self._count("bad reload")
                continue
            tenants = {**TENANTS, "ann": {**TENANTS["ann"], "weight": rng.randrange(1, 5)}}
            if rng.random() < 0.4:
                del tenants["guest"]
            self.daemon.config["tls"] = rng.choice(self._identities)
            assert self.daemon.reload(tenants)
            self._count("reload")

    def _change_models(self, change):
        with self.member("root") as admin:
            for name in self._models:
                admin.ask_models("RepositoryModel" + change, model_name=name)

    def run(self, seconds):
        """Afterwards no client is connected, none has a named tensor, and no model is loaded."""
        self._began, self._cpu_before = time.monotonic(), self.cpu_seconds()
        self._stop.clear()
        self._change_models("Load")
        jobs = [(self._work, name) for name in ("ann", "ann", "bob", "root", "tight", "guest")]
        jobs += [(self._kill_clients,), (self._reload,)]
        with ThreadPoolExecutor(len(jobs)) as pool:
            futures = [pool.submit(*job, random.Random(self._seeds.random())) for job in jobs]
            for future in futures:
                future.add_done_callback(lambda _: self._stop.set())
            try:
                self._stop.wait(seconds)
            finally:
                self._stop.set()
        for future in futures:
            future.result()
        self._tidy()
        self._change_models("Unload")

    def _tidy(self):
        """Names outlive sessions, and the guest and the killed clients had no time to free theirs.
        Removing the guest ends its sessions."""
        assert self.daemon.reload({name: t for name, t in TENANTS.items() if name != "guest"})
        assert self.daemon.reload(TENANTS)
        with self.member("root") as admin:
            wait_until(lambda: not admin.status().sessions, "the last session to end")
        for tenant in ("guest", "victim"):
            with self.member(tenant) as member:
                member.session = ""
                member.free(*(name for name in member.listing() if "/" not in name))
