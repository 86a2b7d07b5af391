"""The launcher `kubernetes` with 512 simulated nodes, and an API server that throttles."""

import contextlib
import itertools
import multiprocessing
import sys

from ansible_collections.nixlops.bench.plugins.plugin_utils.kube.api import IN_FLIGHT
from support import simulated_cluster, standin_api

from . import many_nodes

THROTTLED = 50  # one request in so many


def _serve(nodes, pipe):
    cluster, count = standin_api.Cluster(nodes, {"rdma/ib": "63"}), itertools.count(1)
    cluster.tests_a_read = 3  # in the 10 s between two reads of one of 512 logs

    def throttle(request):
        if next(count) % THROTTLED == 0:
            raise standin_api.Refusal(429, "TooManyRequests", retry_after=0)

    cluster.intercept = throttle
    with standin_api.Server(cluster).serving() as server:
        pipe.send(server.server_port)
        pipe.recv()
        left = [kind for kind in cluster.made if cluster.objects[kind]]
        pipe.send((server.asked, server.most_in_flight, left))


@contextlib.contextmanager
def cluster(bench, nodes):
    """The server has a process, and so file descriptors, of its own."""
    context = multiprocessing.get_context("fork")
    ours, theirs = context.Pipe()
    server = context.Process(target=_serve, args=(nodes, theirs))
    server.start()
    try:
        with simulated_cluster.connected(bench, ours.recv()):
            yield
        ours.send(None)
        asked, most_in_flight, left = ours.recv()
    finally:
        server.kill()
    assert (left, most_in_flight <= IN_FLIGHT) == ([], True)
    usual = ", ".join(f"{' '.join(what)} {count:,}" for what, count in asked.most_common(8))
    print(f"{asked.total():,} requests: {usual}")


if __name__ == "__main__":
    sys.exit(many_nodes.main("kubernetes", cluster))
