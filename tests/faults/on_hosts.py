"""Four of the SSH hosts, as a place to inject faults."""

import contextlib
import os
import signal
from pathlib import Path

import yaml
from support.etcd import users_etcd
from support.runs import Bench, processes_of
from testbed import ssh_hosts
from testbed.shaping import Links

from . import namespaces, watch

NODES = 4
THEIR_KEYS = {
    "nixlops/other-run/alive/a/": "1",
    "nixlops-other/inbox": "2",
    "xferbench/default//size": "3",
    "v1/instances/worker": "4",
}


class Hosts:
    name = "host"
    iterations = 6  # a second on the wire

    def __init__(self, testbed, lane=0):
        self._testbed = testbed
        self._inventory = yaml.safe_load((testbed / "hosts.yml").read_text())
        hosts = self._inventory["nixl_nodes"]["hosts"]
        self._links = Links(testbed, len(hosts))
        self.nodes = list(hosts)[NODES * lane :][:NODES]
        self._inventory["nixl_nodes"]["hosts"] = {node: hosts[node] for node in self.nodes}

    @contextlib.contextmanager
    def bench(self, folder, shared_etcd):
        own = {"nixlops_engine": "probe", "ansible_pipelining": True}
        bench = Bench(folder, self._inventory, **own)
        if not shared_etcd:
            yield bench
            return
        namespaces.enter_network((self._testbed / "pid").read_text())
        with users_etcd(folder, address=ssh_hosts.SWITCH) as (etcd, settings):
            for key, value in THEIR_KEYS.items():
                etcd.put(key, value)
            bench.variables["nixlops_etcd_endpoint"] = settings["etcd_endpoint"]
            yield bench
            assert {k: v for start in "nvx" for k, v in etcd.read(start)[0].items()} == THEIR_KEYS

    def etcd_pids(self, token):
        return processes_of(f"{token}-etcd")

    def partition(self, node):
        self._links.cut_off(node)

    def drop_connections(self, node):
        [listener] = watch.children(self._links.process_in(node))
        for pid in watch.children(listener):
            if watch.program(pid).startswith("sshd"):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def heal(self):
        self._links.repair()

    def leftovers(self, token):
        roots = (f"/proc/{self._links.process_in(node)}/root" for node in self.nodes)
        files = [path for root in roots for path in Path(root + ssh_hosts.WORK_DIR).iterdir()]
        return files + processes_of(token)
