"""SIGKILL during durable puts loses nothing that was acknowledged, and leaves nothing half written.

TENSORD_KILLS=200 gives the full form, and pytest's -s shows the tally.
"""

import itertools
import os
import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from harness.daemon import Daemon
from harness.resident import User
from harness.team import file_of
from safetensors import safe_open

KILLS = int(os.environ.get("TENSORD_KILLS", "12"))
# The largest is written in several turns.
COUNTS = {"tiny": 1, "small": 1000, "medium": 100_000, "large": 1_200_000}


def value(name, version):
    """The first element tells the version, and a mix of two would show."""
    return np.arange(COUNTS[name], dtype="i8") * version + version


class Writer:
    """Replaces one name, and now and then frees it. A version of None is no tensor."""

    def __init__(self, name):
        self.name, self.versions = name, itertools.count(1)
        self.acknowledged = self.in_flight = None
        self.changes = 0

    def work(self, user, began):
        try:
            for version in self.versions:
                self.in_flight = version if version % 7 else None
                if self.in_flight:
                    user.put(self.name, value(self.name, version), durable=True)
                else:
                    user.free(self.name, missing_ok=True)
                self.acknowledged = self.in_flight
                self.changes += 1
                began.set()
        except grpc.RpcError as error:
            return error.code().name

    def check(self, user, state):
        """Says which of the two values that it may have the name has."""
        found = None
        if self.name in user.listing():
            array = user.get(self.name)
            found = int(array[0])
            assert np.array_equal(array, value(self.name, found))
            with safe_open(file_of(state, self.name), "np") as file:
                assert np.array_equal(file.get_tensor(self.name), array)
        assert found in (self.acknowledged, self.in_flight)
        outcome = "acknowledged" if found == self.acknowledged else "in flight"
        self.acknowledged = self.in_flight = found
        return outcome


def test_kills_lose_nothing(tmp_path):
    draw, tally = random.Random(4), Counter()
    writers = [Writer(name) for name in COUNTS]
    for kill in range(KILLS + 1):
        daemon = Daemon("--device", "cpu", "--state-dir", tmp_path)
        try:
            with User(daemon.address, None) as user, ThreadPoolExecutor(len(writers)) as pool:
                tally.update(f"names as {writer.check(user, tmp_path)}" for writer in writers)
                files = {file_of(tmp_path, name) for name in user.listing()}
                assert set((tmp_path / "tensors").iterdir()) == files
                assert "not loaded" not in daemon.log()
                tally["unfinished files removed"] += daemon.log().count("cut short")
                if kill == KILLS:
                    break
                began = [threading.Event() for _ in writers]
                ends = pool.map(Writer.work, writers, itertools.repeat(user), began)
                in_time = began[kill % len(began)].wait(60)
                time.sleep(draw.uniform(0, 0.05))
                daemon.process.kill()
                assert in_time
                assert set(ends) == {"UNAVAILABLE"}
        finally:
            daemon.process.kill()
            daemon.__exit__(RuntimeError)
    print(f"{KILLS} kills, {sum(w.changes for w in writers)} acknowledged changes, {dict(tally)}")
