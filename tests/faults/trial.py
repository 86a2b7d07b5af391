"""One run with one fault, the recovery that the manual gives, and what must hold after each."""

import contextlib
import csv
import json
import os
import random
import time
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

from ansible_collections.nixlops.bench.plugins.module_utils.contract.schedule import time_limit
from support.runs import read_results, read_token, wait_until

import nixlops

from . import catalog, namespaces
from .watch import Watch, is_flow
from .workloads import TESTS, WORKLOADS

TEST_SECONDS = 20
PATIENCE_SECONDS = 300  # which the product adds to the deadlines of all tests


def assert_no_corrupt_file(folder):
    """A name that starts with a dot is of a file that was never finished, and is never read."""
    for path in folder.rglob("[!.]*.json"):
        json.loads(path.read_text())
    if (folder / "results.json").exists():
        tests = read_results(folder)["tests"]
        with (folder / "results.csv").open(newline="") as lines:
            listed = [row["id"] for row in csv.DictReader(lines) if row["kind"] == "test"]
        assert listed == [test["id"] for test in tests]
        ElementTree.parse(folder / "junit.xml")
        assert (folder / "report.html").read_text().rstrip().endswith("</html>")


def passed(results):
    return {test.id for test in (*results.tests, *results.flows) if test.passed}


class Trial:
    def __init__(self, site, name, seed, folder, workload="tests", is_timed=False):
        self.site = site
        self.spoilt = set()  # tests that the fault has surely broken
        self.ballast = folder / "results/ballast"
        self._fault = catalog.faults(site.name)[name]
        self._chance = random.Random(f"{seed} {site.name} {name}")
        self._folder = folder
        self._workload = WORKLOADS[workload]
        self._is_timed = is_timed

    def _has_reached(self, task):
        return f" : {task}]" in self._bench.output

    def await_task(self, name):
        wait_until(lambda: self.playbook.poll() is not None or self._has_reached(name), 200)
        assert self._has_reached(name), self._bench.output
        time.sleep(self._chance.uniform(0, 0.3))

    def await_test(self, node=None, count=None):
        """Returns a node that has begun a test: by default its first or second, or some flow."""
        node = node or self._chance.choice(self.site.nodes)
        of_flows = self._workload.strikes_flows and not count
        count = count or self._chance.randint(1, 2 * len(self.site.nodes) - 1 if of_flows else 2)
        wanted = is_flow if of_flows else bool
        wait_until(lambda: sum(map(wanted, self.watch.started(node))) >= count, 200)
        time.sleep(self._chance.uniform(0, 0.5))
        return node

    def send(self, signum, pids):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signum)

    def _assert_no_false_pass(self, exit_code, run):
        stored = read_results(run) if (run / "results.json").exists() else {"tests": []}
        flows = [flow for load in stored.get("load", {}).values() for flow in load["flows"]]
        passes = {t["id"] for t in (*stored["tests"], *flows) if t["status"] in ("pass", "warn")}
        assert passes <= self.watch.finished() - self.spoilt
        assert stored.get("bad_nodes", []) == []  # no injected fault is one of a node
        if exit_code == 0 or stored.get("status") == "pass":
            assert (stored["status"], len(passes)) == ("pass", TESTS + len(flows))
            assert bool(flows) == self._workload.strikes_flows

    def _suffer(self, run):
        """Returns the seconds from the fault to the end of the last playbook that waits."""
        self._fault.strike(self)
        struck, exit_code = time.monotonic(), self.playbook.wait(900)
        self.site.heal()
        self.ballast.unlink(missing_ok=True)
        self._assert_no_false_pass(exit_code, run)
        assert_no_corrupt_file(run)
        if self._fault.ends_controller:
            exit_code = self._bench.play("collect")
            self._assert_no_false_pass(exit_code, run)
        assert exit_code == 0 or not self._fault.is_harmless, self._bench.output
        seconds, plan = time.monotonic() - struck, run / "plan.json"
        of_tests = time_limit(json.loads(plan.read_text())) if plan.exists() else 0
        assert not self._is_timed or seconds < PATIENCE_SECONDS + of_tests
        return seconds

    def _resume(self, before):
        started = time.time()
        self._bench.passes(resume="latest")
        repeated = {
            record.parents[1].name
            for record in self._bench.latest.glob("logs/*/attempt1/rank0.json")
            if json.loads(record.read_text())["started"] > started
        }
        everything = {test["id"] for test in self._bench.results["tests"]}
        flows = {flow.id for flow in nixlops.analyze(self._bench.latest).flows}
        assert (len(everything), bool(flows)) == (TESTS, self._workload.strikes_flows)
        assert repeated == flows | everything - passed(before)
        assert self.site.leftovers(self._bench.token) == []
        return len(repeated)

    def _play(self, bench):
        settings = {"test_timeout": TEST_SECONDS, "judge_speed": False}
        settings |= self._workload.settings(self.site)
        bench.variables |= {f"nixlops_{name}": value for name, value in settings.items()}
        self._bench, self.playbook = bench, bench.start()
        wait_until((bench.latest / "run.json").exists)
        run = bench.latest.resolve()
        self.token = read_token(run)
        with contextlib.closing(Watch(self.token, self._workload.ranks)) as self.watch:
            seconds = self._suffer(run)
            finished_before_stop = self.watch.finished() - self.spoilt
            bench.passes("cleanup")
            assert self.site.leftovers(self.token) == []
            assert_no_corrupt_file(run)
            results = nixlops.analyze(run)
            # Clean-up stops workers that are still busy, whose last test may end either way.
            assert finished_before_stop <= passed(results) <= self.watch.finished() - self.spoilt
        assert not results.passed or len(passed(results)) == TESTS + len(results.flows)
        repeated = None if results.passed else self._resume(results)
        return {"seconds": round(seconds), "status": results.status, "repeated": repeated}

    def _run(self):
        if self._fault.needs_small_disk:
            namespaces.mount_small_disk(self.ballast.parent)
        shared_etcd = self._chance.random() < 0.5 and not self._fault.needs_own_etcd
        with self.site.bench(self._folder, shared_etcd) as bench:
            try:
                return self._play(bench)
            except BaseException:  # the next trial needs the site
                (self._folder / "last-output.txt").write_text(bench.output)
                self.playbook.kill()
                self.site.heal()
                self.ballast.unlink(missing_ok=True)
                bench.play("cleanup")
                raise

    def run(self):
        """In a thread of its own, which may enter other namespaces."""
        with ThreadPoolExecutor(1) as pool:
            return pool.submit(self._run).result()
