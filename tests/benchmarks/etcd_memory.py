"""A private etcd's memory under 512 real workers, and through the keys of 1,000,000 tests."""

import argparse
import itertools
import sys
import tempfile
import threading
import time
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.module_utils.contract.pairing import pair_rounds
from ansible_collections.nixlops.bench.plugins.module_utils.etcd.client import Etcd, plain_access
from ansible_collections.nixlops.bench.plugins.module_utils.parallel import in_parallel
from ansible_collections.nixlops.bench.plugins.module_utils.worker.peers import Peers
from support import fleet
from support.etcd import private_etcd

from .figures import Figures

NODES, TESTS, MAX_MB = 512, 1_000_000, 256
MAX_RATE = 2000  # tests a second: those of the largest run, if each took four seconds
# What `worker/attempt.py` sends in a test: the rank of the sender, the signal and its value.
SIGNALS = (
    *((rank, "ready", "") for rank in (0, 1)),
    (0, "port", "40123"),
    (0, "up", ""),
    *((rank, "end", "measuring ok") for rank in (0, 1)),
)


class Bundling(Etcd):
    """Sends writes in bundles, since eight million requests take hours.

    That costs etcd more memory: it keeps its last 5,000 requests, whatever their size.
    """

    def __init__(self, endpoint, size):
        super().__init__(plain_access(endpoint))
        self._size, self._waiting = size, []

    def _is_taken_on_line(self, path, request):
        self._waiting += request["success"]
        return True

    def grant(self, seconds):
        return super().grant(24 * 3600)

    def renew(self, lease):
        return True  # a renewal stores nothing

    def read(self, prefix):
        return {}, None  # with no revision, no watch starts

    def flush(self, peers):
        for own in peers.values():
            own.flush()
        writes, self._waiting = self._waiting, []
        bundles = [writes[at : at + self._size] for at in range(0, len(writes), self._size)]
        in_parallel(lambda own: next(self._replies("kv/txn", {"success": own}, 60)), bundles, 4)


def write_keys(endpoint, tests, bundle):
    """Round after round, through the workers' own code: signed, on leases, and discarded."""
    names = [f"gpu-{number:04d}.cluster.example.com" for number in range(NODES)]
    etcd, done = Bundling(endpoint, bundle), 0
    config = {"token": "0123456789ab", "address": "127.0.0.1", "key": "secret"}
    peers = {name: Peers(etcd, config | {"node": name}, threading.Condition()) for name in names}
    for own in peers.values():
        own.received = lambda _: ""  # with no watch, it would never see a test's last signal
    inboxes = f"nixlops/{config['token']}/inbox/"
    started = time.monotonic()
    for pairs in itertools.cycle(pair_rounds(names, "all")):
        time.sleep(max(0, started + done / MAX_RATE - time.monotonic()))
        numbered = list(enumerate(pairs, done + 1))
        for (rank, signal, value), (number, pair) in itertools.product(SIGNALS, numbered):
            peers[pair[rank]].send(pair[1 - rank], f"{number}/1/{signal}", value)
        etcd.flush(peers)
        done += len(pairs)
        if done >= tests:
            break
        for (number, pair), rank in itertools.product(numbered, (0, 1)):
            peers[pair[rank]].discard(f"{number}/1/", last="end")
        etcd.flush(peers)
    assert len(Etcd.plain(endpoint).read(inboxes)[0]) == len(pairs) * len(SIGNALS)
    return done


def peak_mb(workspace):
    states = (Path(f"/proc/{pid}/status").read_text() for pid in workspace.processes())
    return max(int(state.split("VmHWM:")[1].split()[0]) for state in states) * 1024 / 1e6


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--etcd", type=Path, help="another binary than a run would take")
    parser.add_argument("--workers", type=int, default=NODES)
    parser.add_argument("--tests", type=int, default=TESTS)
    parser.add_argument("--bundle", type=int, default=64, help="writes in a request")
    given, figures = parser.parse_args(), Figures()

    def measure(what, work):
        with (
            tempfile.TemporaryDirectory() as name,
            private_etcd(Path(name), given.etcd) as (endpoint, workspace),
        ):
            started = time.monotonic()
            tests = work(Path(name), endpoint)
            rate = tests / (time.monotonic() - started)
            files = sum(path.stat().st_size for path in workspace.path.rglob("*")) / 1e6
            print(f"{tests:,} tests at {rate:,.0f} a second; etcd's files have {files:.0f} MB")
            figures.at_most(f"etcd's peak memory {what}, MB", peak_mb(workspace), MAX_MB)

    # First, since it forks.
    if given.workers:
        measure("under real workers", lambda folder, url: fleet.run(folder, given.workers, url))
    if given.tests:
        measure("through the keys", lambda _, url: write_keys(url, given.tests, given.bundle))
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
