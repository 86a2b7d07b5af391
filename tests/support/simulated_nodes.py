"""Healthy nodes with eight rails, whose workers move no data and take no time.

They answer what a controller asks of a node, under any launcher: modules, the commands of
`worker/control.py`, and a container's log. A worker runs its next test when it is waited for.
"""

import functools
import json
import random
import threading
import time
from collections import deque
from unittest import mock

from ansible_collections.nixlops.bench.plugins.module_utils.contract import share, workload
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.module_utils.facts import node as node_facts
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.plugin_utils.task.remote import Remote

from . import plans
from .gpu_node import GpuNode
from .stored_runs import ranks_of

TEST_SECONDS = 3  # by a worker's own clock, which decides how much a poll brings
_spent = deque()


class _Overhead(threading.local):
    """The CPU time of this process that went into simulating."""

    depth = 0

    def __enter__(self):
        self.depth += 1
        if self.depth == 1:
            self.started = time.thread_time()

    def __exit__(self, *error):
        self.depth -= 1
        if not self.depth:
            _spent.append(time.thread_time() - self.started)

    def __call__(self, function):
        @functools.wraps(function)
        def simulated(*arguments, **named):
            with self:
                return function(*arguments, **named)

        return simulated

    @property
    def seconds(self):
        return sum(_spent.copy())


simulating = _Overhead()  # a decorator and a context manager, for any thread


def _common_facts(root):
    """As the real code reads them from a stand-in's files."""
    unlimited = {"proc/self/status": "CapEff:\t0000000000004000\n"}
    machine = Machine({"PATH": str(GpuNode(files=unlimited).install(root))}, root)
    request = dict.fromkeys(("install_dir", "address", "nixlbench_path", "probe_python"))
    request |= {"env": {}, "gpus": True, "smi_timeout": 30, "work_dir": str(root)}
    with mock.patch.object(node_facts, "Machine", return_value=machine):
        facts = node_facts.gather(request | {"address": "127.0.0.1"})
    facts["nixlbench"] |= plans.node("", plans.CURRENT)["facts"]["nixlbench"] | {"cuda": "13"}
    return json.dumps(facts | {"memory_bytes": 2 << 40, "claims": []})


class SimulatedWorker:
    """`lines` is its spool, and in a container also its log. `is_over` once it has exited."""

    def __init__(self, node, facts=None):
        """One in a container starts with its `facts`; a process is given its config at once."""
        self.node, self.lines, self.is_over = node, [], False
        self._index_at, self._size = {0: 0}, 0
        self._config = self._plan = None
        self._ahead, self._clock = deque(), 0
        self._lock = threading.RLock()
        if facts:
            self._write("facts", facts=facts)

    def _write(self, kind, **fields):
        self.lines.append(json.dumps({"type": kind, "seq": len(self.lines), **fields}))
        self._size += len(self.lines[-1]) + 1
        self._index_at[self._size] = len(self.lines)

    def _run(self, test):
        nic = self._plan["nodes"][0]["rails"][test.rail]["nic"]
        outcome = {
            "gb_s": random.Random(test.id).uniform(46.5, 48.5),
            "protocol": f"zero-copy | rc_mlx5/{nic}",
            "traffic": {nic: workload.payload_bytes(test.case["effective"])},
            "env": {"UCX_NET_DEVICES": nic},
        }
        for rank, (data, record) in enumerate(ranks_of(test, **outcome)):
            if test.node_of(rank) == self.node:
                place = {"test": test.id, "attempt": 1, "rank": rank}
                who = {"node": self.node, "role": test.case["roles"][rank]}
                self._write("rank", fields=who | {"runtime": record.pop("runtime")}, **place)
                self._write("rank", fields={n: record.pop(n) for n in ("command", "env")}, **place)
                self._write("output", stream="stdout", offset=0, text=data.decode(), **place)
                self._write("rank", fields=record, **place)

    @simulating
    def advance(self):
        """Write the records of the next round, or `end`. False if it waits for the controller."""
        with self._lock:
            if not self._ahead:
                return False
            match self._ahead.popleft():
                case None:
                    self._write("end", error=None)
                case (number, leads, case, pattern, tests):
                    for test in tests:
                        self._run(test)
                    self._clock += TEST_SECONDS
                    done = {"round": number, "case": pattern or case, "seconds": self._clock}
                    self._write("round", **done, outcomes=["measuring", "ok"], leads=leads)
                case retest:
                    self._run(retest)
                    self._clock += TEST_SECONDS
            return True

    @simulating
    def submit(self, message):
        """In the worker's order: its config, its stage, each wave of retests, and None."""
        with self._lock:
            if self._ahead or self.is_over:
                raise NixlopsError("the worker is not waiting for tests")
            if not self._config:
                assert message["node"] == self.node
                self._config = message
                self._write("joined")
            elif not self._plan:
                self._plan = message["plan"]
                self._ahead += [*share.turns(self._plan), None]
            elif message is None:
                self.is_over = True
            else:
                self._ahead += [*share.own_tests({**self._plan, "retests": message}), None]

    def _follow(self, request):
        first, deadline = self._index_at[request["offset"]], self._clock + request["wait"]
        leader = '"leads": true}' if request.get("spool_stays") else "}"
        while self._clock < deadline and self.advance():
            if self.lines[-1].startswith('{"type": "round"') and self.lines[-1].endswith(leader):
                break
        state = {"type": "state", "state": "gone" if self.is_over else "running"}
        return "\n".join(["", *self.lines[first:], json.dumps(state), ""])

    @simulating
    def control(self, command, line):
        """The standard output of `submit`, `follow` or `remove`, given their standard input."""
        with self._lock:
            if command == "follow":
                return self._follow(json.loads(line))
            if command == "submit":
                self.submit(json.loads(line))
            else:
                assert command == "remove"
                self.is_over = True
            return ""

    def log(self, first=0):
        """Its lines from this one on, as a followed log gives them, until it has to wait."""
        while first < len(self.lines) or self.advance():
            yield self.lines[first]
            first += 1


class SimulatedNodes:
    """`workers` has those that were started, by their nodes' names."""

    def __init__(self, folder, size):
        self.names = [f"gpu-{number:04d}" for number in range(size)]
        self.workers = {}
        self._common = _common_facts(folder / "node")

    @simulating
    def facts(self, node):
        number = int(node.removeprefix("gpu-"))
        own = json.loads(self._common.replace("GPU-0000", f"GPU-{number:04d}"))
        address = f"198.18.{number // 250}.{number % 250 + 1}"  # nothing connects to it
        return own | {"machine": node, "network": node, "address": address}

    @simulating
    def start_container(self, node):
        self.workers[node] = SimulatedWorker(node, self.facts(node))
        return self.workers[node]

    @simulating
    def module(self, node, name, arguments):
        """The result of a module that the launchers `host` and `slurm` run on a node."""
        match name, arguments.get("state"):
            case "node_info", _:
                return {"node": self.facts(node)}
            case "etcd_server", "absent":
                return {"changed": True}
            case "etcd_server", _:
                return {"changed": True, "endpoint": f"http://{arguments['address']}:2379"}
            case "worker_process", "started":
                self.workers[node] = SimulatedWorker(node)
                self.workers[node].submit(arguments["config"])
                return {"changed": True}
            case "worker_process", _:
                self.workers[node].is_over = True
                return {"changed": True, "exists": True}
        raise AssertionError(f"the module {name} is not simulated")

    @simulating
    def execute(self, node, command, line):
        """As `Remote.execute`, for a control command, which is the last word."""
        try:
            return {"rc": 0, "stdout": self.workers[node].control(command[-1], line), "stderr": ""}
        except NixlopsError as error:
            return {"rc": 1, "stdout": "", "stderr": str(error)}


class SimulatedHost(Remote):
    """In place of Ansible's connection to one of the nodes."""

    def __init__(self, nodes, node):
        self.nodes, self.node = nodes, node

    def module(self, name, arguments):
        return self.nodes.module(self.node, name, arguments)

    def execute(self, command, line):
        return self.nodes.execute(self.node, command, line)
