"""The launcher `host` with 512 simulated nodes."""

import contextlib
import sys

from support.simulated_nodes import SimulatedHost

from . import many_nodes


@contextlib.contextmanager
def cluster(bench, nodes):
    bench.connect = lambda host: SimulatedHost(nodes, host)
    yield
    assert all(worker.is_over for worker in nodes.workers.values())


if __name__ == "__main__":
    sys.exit(many_nodes.main("host", cluster))
