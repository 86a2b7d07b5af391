"""The `kubernetes` launcher. Each task runs once on the controller, with a thread for each node."""

import contextlib
from dataclasses import replace
from functools import cached_property

from ....module_utils.containers.reference import Reference
from ....module_utils.contract.names import RUN_ID, RUN_LABEL
from ....module_utils.errors import NixlopsError, about
from ....module_utils.parallel import in_parallel
from ....module_utils.waiting import until
from ...images import choice, lookup
from ...kube import compute_domain, evidence, nodes, survey
from ...kube.checks import is_ready
from ...kube.demand import Demand
from ...kube.manifests import ETCD, WORKER, Manifests, Object, name_of, on_node
from ...kube.pods import Pod, RunPods, is_running
from ...model.checks import Check
from ...model.node import Node
from ...model.records import EtcdState
from ...model.text import listed
from ...model.traits import Traits
from ...plan.planner import needs_etcd
from ...store.files import read_json, write_json
from ...store.folder import RunFolder
from ...task.task import Task
from ...workers import bundle, etcd, inspection
from ..base import Among, Work
from . import cliques, preflight, render
from .session import Session
from .worker import INSPECT_SECONDS, PodWorker, start_seconds

_ETCD_SECONDS = 300
_REMOVAL_SECONDS = 60


class Kubernetes(Session):
    traits = Traits(
        once=True,
        unseen="image, GPUs and RDMA ports",
        why_no_toolkit="the launcher kubernetes reaches no node's host; "
        "run toolkit.yml with an SSH inventory, or use the GPU Operator",
        in_pods=True,
    )

    def __init__(self, task: Task) -> None:
        super().__init__(task)
        self._workers: dict[str, PodWorker] = {}  # each remembers its pod as it last was

    def check_request(self, inventory: list[str], earlier: RunFolder | None) -> None:
        Demand(self.task.settings)

    def inspect(self) -> None:
        preflight.inspect(self)

    def render(self) -> None:
        render.render(self)

    def judge(self, fleet: list[Node]) -> list[Check]:
        return super().judge([replace(node, in_pod=True) for node in fleet])

    @cached_property
    def _pods(self) -> RunPods:
        return RunPods(self.api, self.run.info["token"])

    @cached_property
    def _fleet_size(self) -> int:
        return len(self.run.info["nodes"])

    def channel(self, node: Task) -> PodWorker:
        if node.node not in self._workers:
            state = self.run.state(node.node)
            pod = Pod(self._pods, state["job"], WORKER, state.get("pod"))
            self._workers[node.node] = PodWorker(node, self.api, pod, self._fleet_size)
        return self._workers[node.node]

    def has_worker(self, node: str) -> bool:
        return "job" in self.run.state(node) and self.run.objects_file.exists()

    def each(self, among: Among, work: Work, seconds: int | None = None) -> None:
        def guarded(worker: PodWorker) -> None:
            try:
                work(worker.task)
            except NixlopsError as error:
                self._check_serves()  # or it is no problem of this node
                self.run.add_problem(worker.task.node, str(error))
                self.task.warn(f"{worker.task.node}: {error}")
                worker.keep_evidence()

        names = filter(among, filter(self.has_worker, self.run.info["nodes"]))
        # Outside the threads, so that a cluster that is out of reach is no node's failure.
        workers = [self.channel(self.task.on(name)) for name in names]
        if workers:
            with contextlib.closing(self._pods):
                in_parallel(guarded, workers, threads=None)

    def _check_serves(self) -> None:
        with about("the API server does not serve"):
            self.api.call("GET", "/version")

    def _owners(self) -> list[Object]:
        return [entry for entry in read_json(self.run.objects_file, []) if "uid" in entry]

    def _create(self, objects: list[Object]) -> list[Object]:
        """Noted first, so that clean-up finds them. What the Jobs own expires with the Jobs."""
        noted, owners = read_json(self.run.objects_file, []), self._owners()
        names = [{"kind": new["kind"], "name": new["metadata"]["name"]} for new in objects]
        write_json(self.run.objects_file, noted + names)
        for new in objects:
            new["metadata"]["ownerReferences"] = owners
        made = in_parallel(self.api.create, objects)
        for name, created in zip(names, made, strict=True):
            if name["kind"] == "Job":
                name.update(apiVersion=created["apiVersion"], uid=created["metadata"]["uid"])
        write_json(self.run.objects_file, noted + names)
        self.task.result["changed"] = True
        return made

    def _with_login(self) -> tuple[Manifests, list[Object]]:
        """The run's manifests, and the pull secret that they name if a password is given."""
        manifests = self.manifests(self.api.namespace)
        image = Reference.parse(choice.chosen(self.task)["reference"])
        login = self.task.settings.images.login_arguments(image)
        if not login:
            return manifests, []
        names = (*manifests.pull_secrets, manifests.name())
        return replace(manifests, pull_secrets=names), [manifests.login(image.host, **login)]

    @cached_property
    def _cliques(self) -> cliques.Cliques:
        return cliques.settled(self)

    def _provide_domain(self, manifests: Manifests) -> set[str]:
        """The nodes whose pods claim its channel. Without a channel they would never start."""
        claimants = set(self._cliques["claimants"]).intersection(self.run.healthy_nodes())
        if len(claimants) < 2:
            return set()
        try:
            self._create([manifests.compute_domain()])
            compute_domain.await_template(self.api, manifests.name())
        except NixlopsError as error:
            self._check_serves()
            self.api.delete("ComputeDomain", manifests.name())
            cliques.do_without(self, str(error))
            return set()
        return claimants

    def acquire(self) -> None:
        image, (manifests, secrets) = choice.chosen(self.task), self._with_login()
        info, jobs = self.run.info, []
        alone, claimants = len(info["inventory"]) == 1, self._provide_domain(manifests)
        for number, node in enumerate(self.run.healthy_nodes(), start=1):
            try:
                reference = lookup.for_architecture(image, self.state["nodes"][node])
            except NixlopsError as error:
                self.run.add_problem(node, str(error))
                continue
            own, part = self.task.on(node), str(number)
            resources = self.resources(node, alone)
            pod = self.worker_pod(manifests, part, own, reference, on_node(node), resources)
            pod = manifests.with_channel(pod) if node in claimants else pod
            jobs.append(manifests.job(part, pod, start_seconds(self.task)))
            pod["metadata"].setdefault("annotations", {})[RUN_ID] = info["run_id"]
            self.run.update_state(node, {"job": part})
        if jobs:
            is_queued = any(job["spec"].get("suspend") for job in self._create(jobs))
            if claimants:
                compute_domain.give_to(self.api, manifests.name(), self._owners())
            self._create([manifests.network_policy(), *secrets])
            self._create([manifests.code(bundle.build())])  # last, since no pod starts without it
            if is_queued:
                seconds = self.task.settings.launch.start_timeout
                self.task.say(f"The Jobs are in a queue. Waiting for up to {seconds} s.")
        self.each(self.run.is_healthy, self._start_one)
        # Preflight has not seen a run that started at the same time.
        workers = survey.workers_on(self.api, set(self.run.healthy_nodes()))
        if self.task.will_measure and (rival := nodes.other_run(workers, info["token"])):
            raise NixlopsError(rival)

    def _start_one(self, node: Task) -> None:
        worker = self.channel(node)
        worker.pod.await_start(node.settings.launch.start_timeout, is_running)
        self.run.update_state(node.node, {"working": True, "pod": worker.pod.name})
        worker.follow("facts", INSPECT_SECONDS)
        placed = (worker.pod.seen or {}).get("spec", {}).get("nodeName")
        if placed != node.node:
            raise NixlopsError(f"its pod was put on {placed}, perhaps by an admission webhook")
        if facts := worker.records.facts:
            cliques.complete(facts["stack"], self._cliques["labels"].get(node.node))
            inspection.record_container(node, facts, self.real_gpus(node.node))

    def provide_etcd(self) -> None:
        if not needs_etcd(self.task.plan):
            self.task.say(etcd.NOT_NEEDED)
        elif not self.task.settings.etcd.access:
            manifests, _ = self._with_login()
            self._create(manifests.etcd())
            pod = Pod(self._pods, ETCD, ETCD)
            seconds = min(self.task.settings.launch.start_timeout, _ETCD_SECONDS)
            with about("etcd (nixlops_etcd_image)"), contextlib.closing(self._pods):
                pod.await_start(seconds, is_ready)
                if cause := pod.why_ended():
                    raise NixlopsError(cause)
            state = EtcdState(node="", workspace=None, access=manifests.etcd_access())
            write_json(self.run.etcd_file, state)

    def dismiss(self, among: Among) -> None:
        def release(node: Task) -> None:
            with contextlib.suppress(NixlopsError):  # it also ends by itself
                self.channel(node).send(None)

        self.each(among, release)

    def keep_evidence(self) -> None:
        if not self.run.objects_file.exists():
            return
        self.each(lambda _: True, lambda node: self.channel(node).keep_evidence())
        with contextlib.closing(self._pods):
            evidence.keep_pod(self.api, Pod(self._pods, ETCD, ETCD), self.run.path / "etcd")
        noted = read_json(self.run.objects_file)
        owners = tuple(entry["name"] for entry in noted if entry["kind"] in ("Job", "Deployment"))
        evidence.keep_events(self.api, owners, self.run.path / "events.json")

    def _await_removal(self) -> None:
        def left() -> list[Object]:
            selector = f"{RUN_LABEL}={self.run.info['token']}"
            return self.api.items(self.api.path("Pod"), labelSelector=selector)

        # The cluster's controllers delete some tens of objects a second.
        seconds, pause = _REMOVAL_SECONDS + self._fleet_size / 4, 0.3 + self._fleet_size / 200
        if not until(lambda: not left(), seconds, pause):
            names = listed(map(name_of, left()))
            raise NixlopsError(f"the cluster has not yet removed the pods {names}")

    def remove_workers(self) -> None:
        """Deletes by name, and only what the run has noted."""
        if not self.run.objects_file.exists():
            return
        self.task.result["changed"] = True
        if self.task.check_mode:
            return
        # A spool that is merely out of reach is not given up.
        self._check_serves()
        self.each(self.run.is_working, lambda node: self.channel(node).remove())
        self.keep_evidence()
        noted = [(entry["kind"], entry["name"]) for entry in read_json(self.run.objects_file)]
        in_parallel(lambda entry: self.api.delete(*entry), noted)
        self._await_removal()
        self.run.etcd_file.unlink(missing_ok=True)
        self.run.objects_file.unlink()
