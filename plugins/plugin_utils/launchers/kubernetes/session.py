"""What every step on Kubernetes needs: its options, the API, and the run's objects."""

from functools import cached_property

from ....module_utils.contract import layout
from ....module_utils.errors import NixlopsError
from ...kube.api import Api
from ...kube.manifests import Manifests, Object
from ...model.records import ClusterState
from ...settings.pods import PodOptions
from ...task.task import Step, private_dir
from ...workers import messages


def connect(step: Step, context: str | None, namespace: str | None) -> Api:
    context = step.variables.optional("kube_context") or context
    return Api(step.variables.optional("kubeconfig"), context, namespace, str(private_dir()))


class Session:
    def __init__(self, step: Step) -> None:
        self.step = step
        self.run = step.run

    @cached_property
    def options(self) -> PodOptions:
        return PodOptions(self.step.settings)

    @cached_property
    def state(self) -> ClusterState:
        state = self.run.cluster
        if state is None:
            raise NixlopsError("the role nixlops_preflight must come first")
        return state

    @cached_property
    def api(self) -> Api:
        """Of the cluster that preflight saw, even if the current context has changed since."""
        api = connect(self.step, self.state["context"], self.state["namespace"])
        if api.server != self.state["server"]:
            raise NixlopsError(f"the run is on {self.state['server']}, not on {api.server}")
        return api

    def is_fake(self, node: str) -> bool:
        return node in self.state.get("fake_gpus", ())

    def real_gpus(self, node: str) -> int:
        """How many its worker must see."""
        claimed = self.state.get("devices", {}).get(node, {})
        given = claimed.get(self.options.gpu_resource, self.options.gpus)
        return 0 if self.is_fake(node) else int(given)

    def resources(self, node: str, alone: bool) -> dict[str, dict[str, str]]:
        state, devices = self.state, self.state.get("devices", {}).get(node)
        return self.options.resources(state["rdma_resource"], alone, devices, self.is_fake(node))

    def manifests(self, namespace: str | None, token: str | None = None) -> Manifests:
        secrets = tuple(self.options.pull_secrets)
        return Manifests(token or self.run.info["token"], namespace, self.options, secrets)

    def worker_pod(
        self,
        manifests: Manifests,
        part: str,
        node: Step,
        image: str,
        placement: Object,
        resources: Object,
        alone: layout.Alone | None = None,
    ) -> Object:
        start = messages.start(node, manifests.token, bool(self.real_gpus(node.node)), alone=alone)
        python = node.variables.required("image_python")
        return manifests.worker_pod(part, image, python, start, resources, placement)
