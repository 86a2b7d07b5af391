"""The part of the launcher that its preflight and its rendering use too."""

from dataclasses import replace
from functools import cached_property

from ....module_utils.contract import layout
from ....module_utils.errors import NixlopsError
from ...kube.api import Api
from ...kube.demand import Demand
from ...kube.manifests import Manifests, Object
from ...model.records import ClusterState
from ...settings.pods import Pods
from ...task.task import Task
from ...workers import messages
from ..base import Launcher


class Session(Launcher):
    @property
    def options(self) -> Pods:
        return self.task.settings.pods

    @cached_property
    def demand(self) -> Demand:
        return Demand(self.task.settings)

    @cached_property
    def state(self) -> ClusterState:
        state = self.run.cluster
        if state is None:
            raise NixlopsError("the role nixlops_preflight must come first")
        return state

    @cached_property
    def api(self) -> Api:
        """Of the cluster that preflight saw, even if the current context has changed since."""
        cluster = self.task.settings.cluster
        cluster = replace(cluster, context=cluster.context or self.state["context"])
        api = Api(cluster, self.state["namespace"], self.task.play.private_dir)
        if api.server != self.state["server"]:
            raise NixlopsError(f"the run is on {self.state['server']}, not on {api.server}")
        return api

    def is_fake(self, node: str) -> bool:
        return node in self.state.get("fake_gpus", ())

    def real_gpus(self, node: str) -> int:
        """How many its worker must see."""
        claimed = self.state.get("devices", {}).get(node, {})
        given = claimed.get(self.options.gpu_resource, self.demand.gpus)
        return 0 if self.is_fake(node) else int(given)

    def resources(self, node: str, alone: bool) -> dict[str, dict[str, str]]:
        state, devices = self.state, self.state.get("devices", {}).get(node)
        return self.demand.resources(state["rdma_resource"], alone, devices, self.is_fake(node))

    def manifests(self, namespace: str | None, token: str | None = None) -> Manifests:
        secrets = tuple(self.options.pull_secrets)
        return Manifests(token or self.run.info["token"], namespace, self.options, secrets)

    def worker_pod(
        self,
        manifests: Manifests,
        part: str,
        node: Task,
        image: str,
        placement: Object,
        resources: Object,
        alone: layout.Alone | None = None,
    ) -> Object:
        start = messages.start(node, manifests.token, bool(self.real_gpus(node.node)), alone=alone)
        python = node.settings.host.image_python
        return manifests.worker_pod(part, image, python, start, resources, placement)
