"""Put fake GPUs on a cluster, or take them off. It touches only objects with its own labels."""

from collections.abc import Iterator, Sequence
from functools import cached_property

from ....module_utils.containers.reference import Reference
from ....module_utils.contract.names import FAKE_GPU_LABEL, GO_ARCHITECTURES
from ....module_utils.errors import NixlopsError
from ...images import choice
from ...kube import daemons, nodes
from ...kube.api import Api
from ...kube.checks import has_fake_gpus, is_ready
from ...kube.manifests import Object, name_of
from ...kube.patience import ApiError
from ...kube.waiting import Outstanding, await_all
from ...model.text import listed, suggestion
from ...task.task import Task
from . import nodes as fake_nodes
from .manifests import EXPORTER, KINDS, NAME, OWN, PART_LABEL, PLUGIN, Manifests, digest
from .options import FakeGpus, Place

_SELECTOR = ",".join(f"{key}={value}" for key, value in OWN.items())
_CONFIG_MARK = "nixlops.bench/config"
_REMOVAL_SECONDS = 120


class Installer:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._place = Place.read(task.settings.variables)
        self._pods = task.settings.pods
        self._api = Api(task.settings.cluster, self._place.namespace, task.play.private_dir)

    @cached_property
    def _options(self) -> FakeGpus:
        """Only for installing, so that nothing in them keeps the fake GPUs from being removed."""
        return FakeGpus.checked(self._task.settings.variables)

    def _own(self, kind: str) -> list[Object]:
        try:
            return self._api.items(self._api.path(kind), labelSelector=_SELECTOR)
        except ApiError as error:
            if error.status == 404:  # the cluster has no such kind
                return []
            raise

    def _fake_nodes(self) -> list[Object]:
        return self._api.items("/api/v1/nodes", labelSelector=f"{FAKE_GPU_LABEL}=true")

    def _faked_resource(self) -> str | None:
        """Nodes have one label for it, so a cluster takes one installation."""
        selector = f"{_SELECTOR},{PART_LABEL}={PLUGIN}"
        for plugin in self._api.items("/apis/apps/v1/daemonsets", labelSelector=selector):
            if (namespace := plugin["metadata"]["namespace"]) != self._place.namespace:
                raise NixlopsError(
                    f"the fake GPUs are in namespace {namespace}; see nixlops_fake_gpu_namespace"
                )
            [container] = plugin["spec"]["template"]["spec"]["containers"]
            return str(container["args"][-1].removeprefix("--resource="))
        return None

    def _chosen(self) -> list[Object]:
        """With those that have fake GPUs already, which keep them."""
        task, pods = self._task, self._pods
        asks_cluster = task.stands_in or task.play.unlimited_hosts == ["localhost"]
        matching = self._api.items("/api/v1/nodes", labelSelector=pods.selector)
        named = [] if asks_cluster else task.play_hosts
        chosen = fake_nodes.choose(matching, named, pods.tolerations, bool(pods.selector))
        earlier = filter(is_ready, self._fake_nodes())
        by_name = {name_of(node): node for node in (*chosen, *earlier)}
        for name in self._options.config.unhealthy.keys() - by_name.keys():
            hint = suggestion(name, by_name)
            raise NixlopsError(
                f"nixlops_fake_gpu_unhealthy names {name}, which is no fake node{hint}"
            )
        all_nodes, faked = list(by_name.values()), self._faked_resource()
        fake_nodes.check(all_nodes, self._options.resource, faked, pods.tolerations)
        return all_nodes

    def check(self) -> None:
        """`builds` and `architectures` are for the image role."""
        self._task.result["builds"] = self._place.state == "present"
        if self._place.state == "present":
            self._options  # noqa: B018 - checked before the cluster is asked
            options = self._task.settings.images
            if not (options.given or options.repository):
                raise NixlopsError("set nixlops_registry or nixlops_fake_gpu_image")
            found = set(map(nodes.architecture, self._chosen()))
            self._task.result["architectures"] = [a for a in GO_ARCHITECTURES if a in found]

    def _change(self, method: str, path: str, body: object = None, **query: str) -> None:
        self._task.result["changed"] = True
        if not self._task.check_mode:
            self._api.call(method, path, body, **query)

    def _label(self, node: Object, value: str | None) -> None:
        patch = {"metadata": {"labels": {FAKE_GPU_LABEL: value}}}
        self._change("PATCH", f"/api/v1/nodes/{name_of(node)}", patch)

    def _delete_all_but(self, kept: Sequence[Object]) -> None:
        names = {(item["kind"], name_of(item)) for item in kept}
        for kind in KINDS:
            for item in self._own(kind):
                if (kind, name_of(item)) not in names:
                    path = self._api.path(kind, name_of(item))
                    self._change("DELETE", path, propagationPolicy="Background")

    def _manifests(self) -> tuple[Manifests, list[Object]]:
        image = choice.chosen(self._task)["reference"]
        reference = Reference.parse(image)
        login = self._task.settings.images.login_arguments(reference)
        secrets = [*self._pods.pull_secrets, *([NAME] if login else [])]
        manifests = Manifests(self._options, image, secrets, self._pods.tolerations)
        objects = [manifests.login(reference.host, **login)] if login else []
        objects += manifests.services()
        served = self._api.find("/apis/monitoring.coreos.com/v1") or {"resources": []}
        if any(entry["name"] == "servicemonitors" for entry in served["resources"]):
            objects.append(manifests.service_monitor())
        return manifests, objects

    def _apply(self, objects: Sequence[Object]) -> None:
        found = [self._api.find(self._api.path(new["kind"], name_of(new))) for new in objects]
        for new, old in zip(objects, found, strict=True):
            if old and not OWN.items() <= old["metadata"].get("labels", {}).items():
                raise NixlopsError(f"the {new['kind']} {name_of(new)} was not made by fake_gpu.yml")
        for new, old in zip(objects, found, strict=True):
            if old or not self._task.check_mode:
                applied = self._api.apply(new, self._task.check_mode)
                parts = ("spec", "data")
                self._task.result["changed"] |= any(
                    applied.get(part) != (old or {}).get(part) for part in parts
                )
            else:
                self._task.result["changed"] = True

    def _hasten_config(self) -> None:
        """A kubelet takes up to a minute to see a changed ConfigMap, unless its pod changes."""
        mark = digest(self._options.config_text)
        for pod in self._own("Pod"):
            is_daemon = pod["metadata"]["labels"][PART_LABEL] in (PLUGIN, EXPORTER)
            if is_daemon and pod["metadata"].get("annotations", {}).get(_CONFIG_MARK) != mark:
                patch = {"metadata": {"annotations": {_CONFIG_MARK: mark}}}
                self._api.find(self._api.path("Pod", name_of(pod)), "PATCH", patch)

    def _outstanding(self, names: Sequence[str]) -> Iterator[Outstanding]:
        self._hasten_config()
        yield from daemons.unready(self._api, self._own("DaemonSet"), _SELECTOR, len(names))
        resource = self._options.resource
        for node in filter(lambda node: name_of(node) in names, self._fake_nodes()):
            found = tuple(fake_nodes.amount(node, k, resource) for k in ("capacity", "allocatable"))
            if found != self._options.offered(name_of(node)):
                yield Outstanding(f"{name_of(node)} offers {found[1]} of {found[0]}")

    def _await_offers(self, names: Sequence[str]) -> None:
        task = self._task
        try:
            await_all(
                lambda: self._outstanding(names), task.settings.launch.start_timeout, task.say
            )
        except NixlopsError:
            # Its plugin may have found a real GPU, which no run may take for a fake one.
            for node in filter(is_ready, self._fake_nodes()):
                if not fake_nodes.amount(node, "capacity", self._options.resource):
                    self._label(node, None)
            raise

    def _install(self) -> None:
        task, options, chosen = self._task, self._options, self._chosen()
        if task.check_mode and any(build.get("needed") for build in task.run.builds()):
            return  # the registry has no image to look up
        manifests, objects = self._manifests()
        jobs = [manifests.job(options.workload)] if options.workload else []
        if not task.check_mode:
            self._api.provide_privileged_namespace()
        self._apply(objects)
        for node in chosen:
            if not has_fake_gpus(node):
                self._label(node, "true")
        self._delete_all_but(objects + jobs)
        names = list(map(name_of, chosen))
        if not task.check_mode:
            self._await_offers(names)
        self._apply(jobs)
        task.say(
            f"Fake GPUs: {len(options.config.catalog.devices)} as {options.resource} on "
            f"{listed(names)}. Metrics: Service {self._place.namespace}/{NAME}-{EXPORTER}."
        )

    def _remove(self) -> None:
        """The label goes last, so that no run takes the devices for real meanwhile."""
        resource = self._faked_resource() or self._pods.gpu_resource
        self._delete_all_but([])

        def outstanding() -> Iterator[Outstanding]:
            for node in filter(is_ready, self._fake_nodes()):
                if fake_nodes.amount(node, "allocatable", resource):
                    yield Outstanding(f"{name_of(node)} still offers {resource}")

        if not self._task.check_mode:
            await_all(outstanding, _REMOVAL_SECONDS, self._task.say)
        for node in self._fake_nodes():
            # The kubelet leaves a zero, by which the node would still count as a GPU node.
            gone = {kind: {resource: None} for kind in ("capacity", "allocatable")}
            self._change("PATCH", f"/api/v1/nodes/{name_of(node)}/status", {"status": gone})
            self._label(node, None)

    def deploy(self) -> None:
        (self._install if self._place.state == "present" else self._remove)()
