"""Check a cluster and settle on its nodes. All findings are reported at once."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, replace

from ....module_utils.errors import NixlopsError
from ....module_utils.waiting import until
from ...images import lookup
from ...kube import checks, fabric, nodes, survey, topology
from ...kube.api import Api
from ...kube.login import require_sdk
from ...kube.manifests import ETCD, WORKER, Object, name_of, on_node
from ...kube.patience import ApiError
from ...model.checks import Check, with_levels, without_failures
from ...model.records import ClusterState
from ...model.text import suggestion
from ...report.checks import checks_text
from ...store.files import write_json
from ..settling import settle
from . import claims
from .session import Session

_SETTLING_SECONDS = 30


class _Preflight:
    def __init__(self, session: Session, state: ClusterState) -> None:
        self._session = session
        self._task = session.task
        self._state = state
        self.names = session.run.info["nodes"]

    def _unused_kinds(self) -> set[str]:
        unused = {"Deployment", "Service"} if self._task.settings.etcd.access else set()
        return unused if self._task.settings.images.password else {*unused, "Secret"}

    def _select(self, every: survey.Listed) -> tuple[list[Object], list[Check]]:
        selector = self._session.options.selector
        if isinstance(every, ApiError):
            check = checks.unread("node", every, "list on nodes")
            if selector or not self.names:
                fix = f"name them in the group nixl_nodes with no selector, or {check.fix}"
                check = Check("node", "fail", f"cannot choose nodes: {every}", fix)
            return [], [check]
        by_name = {node["metadata"]["name"]: node for node in every}
        if not self.names:
            chosen = every if selector else nodes.by_default(every, self._session.options)
            run, names = self._session.run, list(map(name_of, chosen))
            run.update_info(**settle(self._task, names, names, run.info.get("suspects")))
            self.names = run.info["nodes"]
        where = f"that matches {selector}" if selector else "in the cluster"
        fix = "use the names that kubectl get nodes shows"
        failures = [
            Check("node", "fail", f"no such node {where}{suggestion(name, by_name)}", fix, name)
            for name in self.names
            if name not in by_name
        ]
        if not self.names:
            fix = "set nixlops_node_selector, or name nodes in the group nixl_nodes"
            failures.append(Check("node", "fail", f"there is no node to test {where}", fix))
        return [by_name[name] for name in self.names if name in by_name], failures

    def _settled(self, api: Api, chosen: list[Object]) -> list[Object]:
        """Wait for nodes that have only just become Ready."""
        by_name = {name_of(node): node for node in chosen}

        def have_settled() -> bool:
            anew = api.items("/api/v1/nodes", labelSelector=self._session.options.selector)
            by_name.update((name_of(node), node) for node in anew if name_of(node) in by_name)
            return not any(map(nodes.is_settling, by_name.values()))

        if any(map(nodes.is_settling, chosen)):
            until(have_settled, _SETTLING_SECONDS, 2)
        return list(by_name.values())

    def _image(self) -> Iterator[Check]:
        options = self._task.settings.images
        by_node = {name: kind for name, kind in self._state["nodes"].items() if kind}
        if not options.given:
            if not options.repository:
                yield Check(
                    "image", "warn", "none is chosen", "set nixlops_registry or nixlops_image"
                )
            for name, kind in by_node.items():
                if kind not in (options.architectures or by_node.values()):
                    fix = "add it to nixlops_architectures"
                    yield Check("image", "fail", f"no image is built for {kind}", fix, name)
            return
        try:
            image = lookup.look_up(options.given, options)
        except NixlopsError as error:
            cause, _, fix = str(error).rpartition("; ")
            yield Check("image", "fail", cause, fix)
            return
        write_json(self._session.run.image_file, image)
        if image["unread"]:
            fix = "the nodes pull it by name; give the controller access to deploy by digest"
            yield Check("image", "warn", f"not checked: {image['unread']}", fix)
            return
        yield Check("image", "pass", f"{image['name']} is for {', '.join(image['architectures'])}")
        for name, kind in by_node.items():
            try:
                lookup.for_architecture(image, kind)
            except NixlopsError as error:
                yield Check("image", "fail", str(error), f"build it for {kind}", name)

    def _pods(self, api: Api, chosen: Sequence[Object], may_create: bool) -> Iterator[Check]:
        session, options = self._session, self._session.options
        any_user = replace(session.manifests(api.namespace), assigns_users=True)
        assigns_users = survey.assigns_users(api, any_user.name(ETCD), any_user.etcd_pod())
        self._state["assigns_users"] = assigns_users
        manifests = session.manifests(api.namespace)
        first, alone = next(iter(self._state["nodes"]), "any"), len(self.names) == 1
        resources = session.resources(first, alone)
        image = str(self._task.settings.images.given or "nixlbench")
        pod = session.worker_pod(manifests, WORKER, self._task, image, on_node(first), resources)
        if self._state["profile"] and not options.rdma_resource:
            yield from fabric.unused(chosen, resources["limits"])
        if may_create:
            pods = {WORKER: pod} | (
                {} if self._task.settings.etcd.access else {ETCD: manifests.etcd_pod()}
            )
            refusals = [survey.refusal(api, manifests.name(part), pods[part]) for part in pods]
            yield checks.admission(refusals, api.namespace)
            if refusals[0] and refusals[0].status in (400, 422):
                return  # the overlay has made the pod unreadable
        running = survey.pods_on(api, [node["metadata"]["name"] for node in chosen])
        if error := next((pods for pods in running if isinstance(pods, ApiError)), None):
            yield checks.unread("resources", error, "list on pods")
        workers = survey.workers_on(api, set(self.names)) if self._task.will_measure else []
        if rival := nodes.other_run(workers, session.run.info["token"]):
            yield Check("other-run", "fail", rival)
            return
        fit = 0
        for node, others in zip(chosen, running, strict=True):
            name = node["metadata"]["name"]
            own = session.resources(name, alone)
            placed = session.worker_pod(manifests, WORKER, self._task, image, on_node(name), own)
            expected_gpus = self._task.on(name).settings.preflight.gpus
            found = list(nodes.check(node, others, placed["spec"], options, expected_gpus))
            fit += not found
            yield from found
            for share in session.demand.left_out(node["status"]["allocatable"]):
                fix = "leave that out of nixlops_pod_resources, once all are free"
                yield Check("partly-tested", "warn", f"{share} are tested", fix, name)
        if fit:
            yield Check("node", "pass", f"{fit} of {len(self.names)} can take a worker")

    def checks(self) -> Iterator[Check]:
        options, state = self._session.options, self._state
        try:
            api = Api(self._task.settings.cluster, options.namespace, self._task.play.private_dir)
            found = survey.take(api, options.selector, self._unused_kinds())
        except NixlopsError as error:
            fix = "check nixlops_kubeconfig and nixlops_kube_context with kubectl get nodes"
            yield Check("connection", "fail", str(error), fix)
            if not self._task.selects("deploy"):
                yield from claims.settle(self._session, [])
            return
        yield Check("connection", "pass", f"Kubernetes {found.version} at {api.server}")
        yield checks.permissions(found, api.namespace)
        yield checks.storage_class(found.storage_classes)
        chosen, failures = self._select(found.nodes)
        chosen = self._settled(api, chosen)
        state.update({"server": api.server, "context": api.context, "namespace": api.namespace})
        state["nodes"] = dict.fromkeys(self.names)
        state["nodes"] |= {node["metadata"]["name"]: nodes.architecture(node) for node in chosen}
        state["positions"] = topology.positions(chosen)
        yield from claims.settle(self._session, chosen)
        if options.with_gpus:
            selected = found if isinstance(found.nodes, ApiError) else replace(found, nodes=chosen)
            yield checks.gpu_nodes(selected.nodes, options.gpu_resource)
            yield from checks.gpu_operator(selected, options.gpu_resource)
            state["fake_gpus"] = [n["metadata"]["name"] for n in chosen if checks.has_fake_gpus(n)]
            for name in state["fake_gpus"]:
                fix = "none is needed for a rehearsal; only host memory is tested there"
                yield Check("fake-gpus", "warn", "its GPUs are fake", fix, name)
        else:
            yield Check("gpu-nodes", "pass", "not needed, since nixlops_gpus is none")
        yield from failures
        yield from self._image()
        yield from self._pods(api, chosen, "create pods" not in found.denied)


def inspect(session: Session) -> None:
    task, run = session.task, session.run
    require_sdk()
    state = ClusterState(
        server=None,
        context=None,
        namespace=session.options.namespace,
        nodes=dict.fromkeys(run.info["nodes"]),
        rdma_resource=None,
        checks=[],
    )
    session.state = state
    preflight = _Preflight(session, state)
    found = with_levels(preflight.checks(), task.settings.preflight.levels)
    if not task.selects("deploy"):  # images and files can be made for a cluster that is not ready
        found = without_failures(found)
    state["checks"] = [asdict(check) for check in found]
    write_json(run.cluster_file, state)
    task.say(checks_text(found, len(preflight.names)))
    failed = [check for check in found if check.level == "fail"]
    for check in failed:
        if check.node:
            run.add_problem(check.node, check.text)
    if general := [f"{check.id}: {check.text}" for check in failed if not check.node]:
        raise NixlopsError("; ".join(general))
