"""See a run from outside the product: its processes in /proc, and its workers' own spools."""

import contextlib
import json
import re
import threading
from collections import Counter
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.module_utils.contract.patterns import PATTERNS


def _read(pid, name):
    with contextlib.suppress(OSError):
        return Path("/proc", str(pid), name).read_text(errors="replace")
    return ""


def pids_with(name, text):
    """The processes whose file of that name, such as environ or cgroup, has the text."""
    pids = (int(path.name) for path in Path("/proc").glob("[0-9]*"))
    return [pid for pid in pids if text in _read(pid, name)]


def children(pid):
    tasks = Path(f"/proc/{pid}/task").glob("*")
    return [int(n) for task in tasks for n in _read(pid, f"task/{task.name}/children").split()]


def program(pid):
    return _read(pid, "comm").strip()


def is_flow(test_id):
    return test_id.startswith(tuple(PATTERNS))


class Watch:
    """Holds each spool open, so that it can be read after clean-up too."""

    def __init__(self, token, ranks):
        self.workers = {}
        self._ranks_of_test = ranks
        self._token = token
        self._spools = {}
        self._over = threading.Event()
        self._finder = threading.Thread(target=self._find_workers, daemon=True)
        self._finder.start()

    def _find_workers(self):
        while not self._over.wait(0.3):
            for pid in pids_with("cmdline", "worker.zip\0"):
                self._consider(pid)

    def _consider(self, pid):
        in_container = rf'"token": "{self._token}", "node": "([^"]+)"'
        named = re.search(rf"{in_container}|{self._token}-node-(\w+)", _read(pid, "environ"))
        is_worker = _read(pid, "cmdline").endswith(("\0worker\0", "\0container\0"))
        if named and is_worker and (node := named[1] or named[2]) not in self.workers:
            with contextlib.suppress(OSError):
                self._spools[node] = Path(f"/proc/{pid}/cwd/records.jsonl").open()  # noqa: SIM115
                self.workers[node] = pid

    def _ranks(self, node):
        if spool := self._spools.get(node):
            spool.seek(0)
            records = (json.loads(line) for line in spool.readlines() if line.endswith("\n"))
            yield from (record for record in records if record["type"] == "rank")

    def started(self, node):
        return {record["test"] for record in self._ranks(node) if "command" in record["fields"]}

    def running(self, node):
        ended = {record["test"] for record in self._ranks(node) if "exit_code" in record["fields"]}
        return self.started(node) - ended

    def finished(self):
        """The tests and flows of which all ranks have ended well."""
        ranks = (record for node in list(self._spools) for record in self._ranks(node))
        good = Counter(r["test"] for r in ranks if r["fields"].get("exit_code") == 0)
        whole = (test for test, count in good.items() if count == self._ranks_of_test)
        return {test for test in whole if "retest" not in test}

    def close(self):
        self._over.set()
        self._finder.join()
        for spool in self._spools.values():
            spool.close()
