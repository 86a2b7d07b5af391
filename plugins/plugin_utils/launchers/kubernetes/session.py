"""The part of the launcher that its preflight and its rendering use too."""

from dataclasses import replace
from functools import cached_property

from ....module_utils.contract import layout
from ....module_utils.errors import NixlopsError
from ...kube.api import Api
from ...kube.demand import Demand
from ...kube.manifests import Manifests, Object
from ...kube.nodes import amount
from ...model.records import ClusterState
from ...settings.pods import Pods
from ...task.task import Task
from ...workers import messages
from ..base import Launcher
from . import profile


class Session(Launcher):
    @property
    def options(self) -> Pods:
        return self.task.settings.pods

    @cached_property
    def demand(self) -> Demand:
        """Only once the profile is settled."""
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
        api = Api(cluster, self.state["namespace"], self.task.play.private_dir, is_known=True)
        if api.server != self.state["server"]:
            raise NixlopsError(f"the run is on {self.state['server']}, not on {api.server}")
        return api

    def is_fake(self, node: str) -> bool:
        return node in self.state.get("fake_gpus", ())

    def real_gpus(self, node: str) -> int:
        """How many its worker must see."""
        if self.is_fake(node) or not self.demand.gpus:
            return 0
        claimed = amount(self.resources(node, False)["limits"], self.options.gpu_resource)
        return 1 if node in self.state.get("shared_gpus", ()) else int(claimed or self.demand.gpus)

    def stated(self, node: str) -> dict[str, str]:
        """What a node that cannot be read offers, by the user's word."""
        gpus = self.task.on(node).settings.preflight.gpus
        return {self.options.gpu_resource: str(gpus)} if gpus else {}

    def resources(self, node: str, alone: bool) -> dict[str, dict[str, str]]:
        devices = self.state.get("devices", {}).get(node)
        if devices is None:
            devices = self.demand.all_devices(self.stated(node), [])
        return self.demand.resources(
            self.state["rdma_resource"], alone, devices, self.is_fake(node)
        )

    def manifests(self, namespace: str | None, token: str | None = None) -> Manifests:
        secrets = tuple(self.options.pull_secrets)
        token, assigns_users = token or self.run.info["token"], self.state.get("assigns_users")
        node_count = len(self.state["nodes"])
        return Manifests(token, namespace, self.options, secrets, bool(assigns_users), node_count)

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
        python, guesses_tcp = node.settings.host.image_python, profile.guesses_tcp(node.settings)
        return manifests.worker_pod(part, image, python, start, resources, placement, guesses_tcp)
