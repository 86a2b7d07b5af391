"""The analysis of a large run is shared among forks, and must come out as it does without."""

import multiprocessing
import os
import signal
import subprocess
import sys

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import analyze_run
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import forks
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support.runs import wait_until
from support.stored_runs import nodes, slow_sender, store

import nixlops

KILLED_WHILE_WORKING = """
import os, time
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import forks
os.sched_getaffinity = lambda _: {0, 1}
with forks.mapped(lambda _: (os.write(1, b"."), time.sleep(300)), [1, 2], 10**6) as outcomes:
    list(outcomes)
"""


@pytest.fixture
def two_cores(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})


def test_forks_write_the_same_files(tmp_path, monkeypatch, two_cores):
    printed = set()

    def outcome(test):
        """As a probe, whose UCX prints its choice only in the first test of a kind."""
        process = (test.initiator, test.rail, test.case["options"]["op_type"])
        silence = {"protocol": None} if process in printed else {}
        printed.add(process)
        return slow_sender("n3")(test) | silence

    names = [f"n{number}" for number in range(12)]
    run = RunFolder(store(tmp_path / "run", nodes(names), outcome, engine="probe"))
    written = []
    for least in (10**6, 1):
        monkeypatch.setattr(forks, "LEAST_TESTS", least)
        files.write_all(folder := tmp_path / str(least), results := analyze_run(run), run)
        written.append({path.name: path.read_bytes() for path in folder.iterdir()})
    assert written[0] == written[1] and b'type="application/gzip"' in written[0]["report.html"]
    assert results.bad_nodes == ["n3"] and results.retests and results.flows
    assert all(test.route for test in (*results.tests, *results.retests, *results.flows))
    assert multiprocessing.active_children() == []


def test_a_fork_that_is_killed_gives_no_partial_result(two_cores):
    def work(part):
        return part or os.kill(os.getpid(), signal.SIGKILL)

    with (
        pytest.raises(nixlops.NixlopsError, match="was killed"),
        forks.mapped(work, [1, 0, 2], 10**6) as outcomes,
    ):
        list(outcomes)


def test_forks_end_with_a_killed_controller():
    command = [sys.executable, "-c", KILLED_WHILE_WORKING]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as controller:
        assert controller.stdout.read(2) == b".."
        controller.kill()
        os.set_blocking(controller.stdout.fileno(), False)
        assert wait_until(lambda: controller.stdout.read() == b"", 30)  # no fork holds the pipe
