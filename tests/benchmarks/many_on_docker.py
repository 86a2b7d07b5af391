"""The launcher `docker` with 512 simulated nodes."""

import contextlib
import sys
from unittest import mock

from ansible_collections.nixlops.bench.plugins.plugin_utils.images import lookup
from support.simulated_nodes import SimulatedHost, simulating

from . import many_nodes

_ENGINE = {"architecture": "x86_64", "version": "26.1.5", "free_bytes": 1 << 40}
_ENGINE |= dict.fromkeys(("has_command", "has_buildx", "passes_gpus"), True)
_DIGEST = f"sha256:{'0' * 64}"


class DockerHost(SimulatedHost):
    @simulating
    def module(self, name, arguments):
        nodes, node = self.nodes, self.node
        match name, arguments.get("state"):
            case "docker_info", _:
                facts = nodes.facts(node)
                return {"docker": _ENGINE} | {n: facts[n] for n in ("gpus", "stack", "address")}
            case "worker_container", "pulled":
                return {"changed": True}
            case "worker_container", "started":
                return {"ended": None, "log": "\n".join(nodes.start_container(node).lines)}
            case "worker_container", "read":
                return {"ended": None, "log": "\n".join(nodes.workers[node].lines)}
            case "worker_container", "absent":
                nodes.workers[node].is_over = True
                return {"changed": True}
        return super().module(name, arguments)


@contextlib.contextmanager
def cluster(bench, nodes):
    bench.variables |= {"nixlops_launcher": "docker", "nixlops_image": "registry.invalid/nixl:1"}
    bench.connect = lambda host: DockerHost(nodes, host)
    with mock.patch.object(
        lookup, "look_up", lambda image, _: lookup.pinned(image, _DIGEST, {"x86_64": _DIGEST})
    ):
        yield
    assert all(worker.is_over for worker in nodes.workers.values())


if __name__ == "__main__":
    sys.exit(many_nodes.main("docker", cluster))
