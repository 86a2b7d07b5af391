"""Install the device plugin or the GPU Operator, and see that pods get GPUs."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

from ....module_utils.contract.names import GPU_LABEL
from ....module_utils.errors import NixlopsError
from ....module_utils.overlay import merge
from ....module_utils.parallel import in_parallel
from ...kube import daemons
from ...kube.api import Api
from ...kube.checks import condition, has_fake_gpus, is_ready, offers
from ...kube.manifests import Object, name_of
from ...kube.waiting import Outstanding, await_all
from ...model.text import listed
from ...report.checks import checks_text
from ...settings import paths
from ...settings.gpu_stack import DEVICE_PLUGIN, OPERATOR, GpuStack
from ...task.task import Task
from . import helm
from .listing_pods import Lister

_REMOVAL_SECONDS = 300
_SCHEDULED_ON = {
    GPU_LABEL: "true",
    "feature.node.kubernetes.io/pci-10de.present": "true",
    "feature.node.kubernetes.io/cpu-model.vendor_id": "NVIDIA",
}
# A kind node has the machine's driver, and kind.yml has given it the toolkit.
_OPERATOR_ON_KIND = {part: {"enabled": False} for part in ("driver", "toolkit", "dcgmExporter")}


def is_labelled(node: Object) -> bool:
    return not _SCHEDULED_ON.items().isdisjoint(node["metadata"].get("labels", {}).items())


def chart_values(options: GpuStack, nodes: Sequence[Object], runtime_class: str | None) -> Any:
    ours: dict[str, Any] = {}
    if options.chart == DEVICE_PLUGIN and runtime_class:
        ours = {"runtimeClassName": runtime_class}
    is_kind = any(n.get("spec", {}).get("providerID", "").startswith("kind://") for n in nodes)
    if options.chart == OPERATOR and is_kind:
        ours = _OPERATOR_ON_KIND
    # To Helm, a null removes a default of the chart, so the user's stay.
    shared = {
        key: merge(ours[key], options.chart_values[key])
        for key in ours.keys() & options.chart_values
    }
    return ours | options.chart_values | shared


def awaited_nodes(nodes: Sequence[Object], resource: str) -> Iterator[Outstanding]:
    """A DaemonSet that wants no pod looks rolled out, and an operator without GPUs looks ready."""
    real = [node for node in nodes if not has_fake_gpus(node)]
    for node in filter(is_labelled, real):
        if not offers(node, resource):
            yield Outstanding(f"{name_of(node)} offers no {resource}")
    if not any(is_labelled(node) or offers(node, resource) for node in real):
        yield Outstanding(f"no node has the label {GPU_LABEL}=true, and none offers {resource}")


def awaited_policies(policies: Sequence[Object]) -> Iterator[Outstanding]:
    for policy in policies:
        state, reason = (
            policy.get("status", {}).get("state"),
            condition(policy, "Ready").get("reason"),
        )
        is_done = state == "ready" and reason not in ("NoGPUNodes", "NFDLabelsMissing")
        if not is_done and state != "ignored":
            yield Outstanding(f"the ClusterPolicy is {state} ({reason})")


class Installer:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._options = task.settings.gpu_stack
        self._pods = task.settings.pods
        helm.require()
        self._api = Api(task.settings.cluster, self._options.namespace, task.play.private_dir)
        env = dict(os.environ)
        if kubeconfig := task.settings.cluster.kubeconfig:
            parts = (str(paths.expanded(part)) for part in kubeconfig.split(os.pathsep))
            env["KUBECONFIG"] = os.pathsep.join(parts)
        # These would lead Helm to another cluster than the one that is checked here.
        env = {name: value for name, value in env.items() if not name.startswith("HELM_KUBE")}
        self._helm = helm.Helm(env, self._api.context, task.play.private_dir)

    def _nodes(self, selector: str | None = None) -> list[Object]:
        return self._api.items("/api/v1/nodes", labelSelector=selector)

    def _runtime_class(self) -> str | None:
        has_nvidia = self._api.find("/apis/node.k8s.io/v1/runtimeclasses/nvidia")
        return self._pods.runtime_class or ("nvidia" if has_nvidia else None)

    def _others_stack(self, nodes: Sequence[Object]) -> str | None:
        """Two plugins would take the resource from each other."""
        options = self._options
        for release in self._helm.all_releases():
            if release.chart or release[:2] == (options.chart.name, options.namespace):
                return f"the Helm release {release.namespace}/{release.name}"
        for daemon in self._api.items("/apis/apps/v1/daemonsets"):
            if re.search("nvidia.*device-plugin", name_of(daemon)):
                return f"the DaemonSet {daemon['metadata']['namespace']}/{name_of(daemon)}"
        offering = [name_of(node) for node in nodes if offers(node, options.resource)]
        return f"the device plugin on {listed(offering, 3)}" if offering else None

    def _check_schedulable(self, nodes: Sequence[Object]) -> None:
        options = self._options
        finds_nodes = options.chart_values.keys() & {"gfd", "nfd", "affinity"}
        if options.chart == DEVICE_PLUGIN and not finds_nodes and not any(map(is_labelled, nodes)):
            raise NixlopsError(
                f"the device plugin would run nowhere: label the GPU nodes {GPU_LABEL}=true, "
                "or set gfd.enabled in nixlops_gpu_stack_values"
            )

    def _provide(self) -> bool:
        """Returns whether the cluster's plugin or operator is ours."""
        task, options, nodes = self._task, self._options, self._nodes()
        if fake := [name_of(node) for node in nodes if has_fake_gpus(node)]:
            raise NixlopsError(
                f"{listed(fake, 3)} has fake GPUs; remove them with nixlops_fake_gpu_state=absent"
            )
        values = chart_values(options, nodes, self._runtime_class())
        release = next(iter(self._helm.ours()), None)
        if release and release[:2] != (options.chart.name, options.namespace):
            raise NixlopsError(
                f"the release {release.namespace}/{release.name} is there; "
                "remove it with nixlops_gpu_stack_state=absent first"
            )
        if not release and (other := self._others_stack(nodes)):
            task.warn(f"Nothing is installed, since {other} is there. It is only checked.")
            self._api.namespace = self._pods.namespace or self._api.default_namespace
            return False
        self._check_schedulable(nodes)
        if not (release and self._helm.is_current(release, options, values)):
            task.result["changed"] = True
            if not task.check_mode:
                self._api.provide_privileged_namespace()
                self._helm.install(options, values)
        return True

    def _outstanding(self, is_ours: bool) -> Iterator[Outstanding]:
        api, options = self._api, self._options
        missing = list(awaited_nodes(self._nodes(self._pods.selector), options.resource))
        yield from missing
        if is_ours and options.chart == DEVICE_PLUGIN:
            # After a change or a node's restart, a node still shows what its last plugin offered.
            selector = f"app.kubernetes.io/instance={options.chart.name}"
            for daemon in api.items(api.path("DaemonSet"), labelSelector=selector):
                wanted = daemon.get("status", {}).get("desiredNumberScheduled", 0)
                yield from daemons.unready(api, [daemon], selector, wanted)
        elif is_ours:
            # Its pods fail and start again while the driver is being built, so none is stuck.
            for pod in api.items(api.path("Pod")) if missing else ():
                yield from map(Outstanding, filter(None, [daemons.trouble(api, pod)]))
            policies = api.find("/apis/nvidia.com/v1/clusterpolicies") or {"items": []}
            yield from awaited_policies(policies["items"])

    def _verify(self, is_ours: bool) -> None:
        options = self._options
        self._task.say(f"Waiting for {options.resource}, for up to {options.seconds} s.")
        await_all(lambda: self._outstanding(is_ours), options.seconds, self._task.say)
        nodes = [n for n in self._nodes(self._pods.selector) if offers(n, options.resource)]
        lister = Lister(self._api, options, self._pods, self._runtime_class())
        checks = in_parallel(lister.check, nodes)
        self._task.say(checks_text(checks, len(nodes)))
        if failed := [f"{check.node}: {check.text}" for check in checks if check.level == "fail"]:
            raise NixlopsError(listed(failed, 3))
        if not any(check.level == "pass" for check in checks):
            raise NixlopsError("no node has a free GPU, so no pod has listed one")

    def _remove(self) -> None:
        task, resource = self._task, self._options.resource

        def outstanding() -> Iterator[Outstanding]:
            """An install right after would take what they offer for the work of another plugin."""
            for node in filter(is_ready, self._nodes()):
                if offers(node, resource):
                    yield Outstanding(f"{name_of(node)} still offers {resource}")

        for release in self._helm.ours():
            task.result["changed"] = True
            if not task.check_mode:
                self._helm.uninstall(release, self._options.seconds)
                await_all(outstanding, _REMOVAL_SECONDS, task.say)

    def run(self) -> None:
        if self._options.state == "absent":
            self._remove()
            return
        is_ours = self._provide()
        if not self._task.check_mode:
            self._verify(is_ours)
