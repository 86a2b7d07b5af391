"""What every step on Kubernetes needs: its options, the API, and the run's objects."""

from functools import cached_property

from ...module_utils.errors import NixlopsError
from ...module_utils.worker import layout
from ..run_folder import ClusterState
from ..steps import messages
from ..steps.context import Step, private_dir
from .api import Api
from .manifests import Manifests, Object
from .options import PodOptions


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

    def connect(self, context: str | None, namespace: str | None) -> Api:
        variables = self.step.variables
        context = variables.optional("kube_context") or context
        return Api(variables.optional("kubeconfig"), context, namespace, str(private_dir()))

    @cached_property
    def api(self) -> Api:
        """Of the cluster that preflight saw, even if the current context has changed since."""
        api = self.connect(self.state["context"], self.state["namespace"])
        if api.server != self.state["server"]:
            raise NixlopsError(f"the run is on {self.state['server']}, not on {api.server}")
        return api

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
        start = messages.start(node, manifests.token, bool(self.options.gpus), alone=alone)
        python = node.variables.required("image_python")
        return manifests.worker_pod(part, image, python, start, resources, placement)
