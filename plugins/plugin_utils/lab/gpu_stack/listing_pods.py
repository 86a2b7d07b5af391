"""See that a node's GPUs reach a container: a pod claims the free ones, and lists them."""

import contextlib
import secrets
from collections.abc import Iterator
from functools import partial

from ....module_utils.contract.names import RUN_LABEL
from ....module_utils.errors import NixlopsError
from ....module_utils.facts import smi
from ...kube import nodes, survey
from ...kube.api import Api
from ...kube.manifests import MANAGED, PART_LABEL, Object, on_node, pod_template, security
from ...kube.patience import ApiError
from ...kube.pods import Pod, RunPods
from ...model.checks import Check
from ...settings.gpu_stack import GpuStack
from ...settings.pods import Pods
from ...settings.profiles import LOCKED_DOWN

_CHECK, _CONTAINER = "gpu-pod", "list"
_FIX = "see the device plugin's log, and nixlops_runtime_class"


def judge(node: str, claimed: int, output: str, is_shared: bool) -> Check:
    gpus = smi.read_list(output)
    seen = sum(len(gpu["mig"]) or 1 for gpu in gpus)
    if seen == claimed or (is_shared and seen):
        return Check(
            _CHECK, "pass", ", ".join(f"{g['name']} ({g['uuid']})" for g in gpus), node=node
        )
    return Check(_CHECK, "fail", f"a pod with {claimed} GPU(s) lists {seen}", _FIX, node)


class Lister:
    def __init__(self, api: Api, options: GpuStack, pods: Pods, runtime_class: str | None) -> None:
        self._api = api
        self._options = options
        self._pods = pods
        self._runtime_class = runtime_class

    def _pod(self, token: str, node: str, claimed: int, assigns_users: bool) -> Object:
        container = {
            "name": _CONTAINER,
            "image": self._options.image,
            "command": ["nvidia-smi", "-L"],
            "resources": {"limits": {self._options.resource: str(claimed)}},
            "securityContext": security(LOCKED_DOWN, assigns_users),
        }
        return pod_template(
            {**MANAGED, RUN_LABEL: token, PART_LABEL: _CONTAINER},
            container,
            self._pods.pull_secrets,
            self._pods.tolerations,
            restartPolicy="Never",
            runtimeClassName=self._runtime_class,
            **on_node(node),
        )

    def _job(self, name: str, pod: Object) -> Object:
        # The cluster removes it by itself if the controller dies.
        spec = {
            "activeDeadlineSeconds": self._options.seconds,
            "backoffLimit": 0,
            "ttlSecondsAfterFinished": 600,
            "template": pod,
        }
        metadata = {"name": name, "labels": pod["metadata"]["labels"]}
        return {"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec}

    def _free(self, node: Object) -> int:
        resource = self._options.resource
        [others] = survey.pods_on(self._api, [node["metadata"]["name"]])
        if isinstance(others, ApiError):
            raise others
        held = sum(nodes.requested(pod["spec"], resource) for pod in others)
        return int(nodes.amount(node["status"]["allocatable"], resource) - held)

    @contextlib.contextmanager
    def _started(self, node: str, claimed: int) -> Iterator[Pod]:
        token = secrets.token_hex(6)
        template = partial(self._pod, token, node, claimed)
        with contextlib.closing(RunPods(self._api, token)) as run:
            pod = Pod(run, _CONTAINER, _CONTAINER)
            assigns_users = survey.assigns_users(self._api, pod.owner, template(True))
            self._api.create(self._job(pod.owner, template(assigns_users)))
            try:
                yield pod
            finally:
                self._api.delete("Job", pod.owner)

    def check(self, node: Object) -> Check:
        """A node's status lags its plugin by some seconds, so the first claim may be stale."""
        found = self._check_once(node)
        if found.level == "fail":
            now = self._api.call("GET", f"/api/v1/nodes/{node['metadata']['name']}")
            if now["status"]["allocatable"] != node["status"]["allocatable"]:
                return self._check_once(now)
        return found

    def _check_once(self, node: Object) -> Check:
        name = node["metadata"]["name"]
        try:
            free = self._free(node)
            if free < 1 or node.get("spec", {}).get("unschedulable"):
                cause = "other pods hold its GPUs" if free < 1 else "it is cordoned"
                return Check(_CHECK, "warn", f"not checked: {cause}", "run this again later", name)
            is_shared = nodes.shares_gpus(node)  # the plugin may then refuse more than one
            claimed = 1 if is_shared else free
            with self._started(name, claimed) as pod:
                pod.await_start(self._options.seconds, lambda _: False)
                if (pod.seen or {}).get("status", {}).get("phase") != "Succeeded":
                    cause = str(pod.why_ended())
                    if not cause.partition("exit code ")[2].startswith("0"):
                        raise NixlopsError(cause)
                output = "".join(self._api.log(pod.name, _CONTAINER))
        except NixlopsError as error:
            return Check(_CHECK, "fail", str(error), _FIX, name)
        return judge(name, claimed, output, is_shared)
