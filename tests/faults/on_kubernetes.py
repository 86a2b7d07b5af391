"""A namespace of the kind cluster, as a place to inject faults."""

import contextlib
import json
import socket
import socketserver
import threading
from urllib.parse import urlsplit

import yaml
from support.cluster import INVENTORIES, KUBECONFIG, NODES
from support.containers import docker, run
from support.runs import Bench, processes_of, wait_until

from . import watch


class _Relay(socketserver.ThreadingTCPServer):
    """Between the controller and the API server, so that its connections can be cut."""

    daemon_threads = True
    request_queue_size = 64

    def __init__(self, server):
        super().__init__(("127.0.0.1", 0), None)
        self.connections = []
        self._server = (server.hostname, server.port)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def finish_request(self, near, _):
        def copy(source, destination):
            with contextlib.suppress(OSError):
                while data := source.recv(1 << 16):
                    destination.sendall(data)
                destination.shutdown(socket.SHUT_RDWR)

        self.connections.append(near)
        with socket.create_connection(self._server) as far:
            threading.Thread(target=copy, args=(far, near), daemon=True).start()
            copy(near, far)


class Cluster:
    name = "kubernetes"
    iterations = 300  # the links are not shaped
    nodes = NODES

    def __init__(self, namespace):
        self._namespace = namespace
        self._cables = []

    @contextlib.contextmanager
    def bench(self, folder, shared_etcd):
        config = yaml.safe_load(KUBECONFIG.read_text())
        cluster = config["clusters"][0]["cluster"]
        with _Relay(urlsplit(cluster["server"])) as self._relay:
            cluster["server"] = "https://{}:{}".format(*self._relay.server_address)
            (folder / "kubeconfig").write_text(json.dumps(config))
            own = {"namespace": self._namespace.name, "kubeconfig": folder / "kubeconfig"}
            own["steps"] = "deploy"
            yield Bench(folder, INVENTORIES, **{f"nixlops_{name}": own[name] for name in own})
            self._relay.shutdown()

    def etcd_pids(self, token):
        [pod] = self._namespace.get("pods", "--selector=nixlops.bench/part=etcd")
        container = pod["status"]["containerStatuses"][0]["containerID"].rpartition("/")[2]
        return watch.pids_with("cgroup", container)

    def partition(self, node):
        """The far end of the node's cable is in the network in which the tests run."""
        far_end = int(docker("exec", node, "cat", "/sys/class/net/eth0/iflink"))
        self._cables.append(socket.if_indextoname(far_end))
        run("ip", "link", "set", self._cables[-1], "down")

    def drop_connections(self, node):
        for connection in self._relay.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def heal(self):
        while self._cables:
            run("ip", "link", "set", self._cables.pop(), "up")
            self._namespace.kubectl(
                "wait", "--for=condition=Ready", "nodes", "--all", "--timeout=2m"
            )

    def leftovers(self, token):
        with contextlib.suppress(AssertionError):  # the cluster collects a ReplicaSet by itself
            wait_until(lambda: not self._namespace.run_objects(), 30)
        return self._namespace.run_objects() + processes_of(token)
