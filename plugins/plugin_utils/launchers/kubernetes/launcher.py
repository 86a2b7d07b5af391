"""The `kubernetes` launcher. Each step runs once on the controller, with a thread for each node."""

import contextlib
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import cast

from ....module_utils.containers.reference import Reference
from ....module_utils.contract.names import RUN_ID, RUN_LABEL
from ....module_utils.contract.schedule import Plan, time_limit
from ....module_utils.errors import NixlopsError
from ...images import lookup
from ...kube import evidence, nodes, survey
from ...kube.checks import is_ready
from ...kube.manifests import ETCD, WORKER, Manifests, Object, on_node
from ...kube.pods import Pod, is_running
from ...model.records import EtcdState
from ...phases import image as images
from ...phases import retesting
from ...plan.planner import needs_etcd
from ...store.files import read_json, write_json
from ...workers import bundle, messages, setup
from .session import Session
from .worker import PodWorker

_INSPECT_SECONDS = 180
_ETCD_SECONDS = 300
_REMOVAL_SECONDS = 60


class Launcher(Session):
    def _pod(self, part: str, container: str) -> Pod:
        token = self.run.info["token"]
        return Pod(self.api, token, part, f"nixlops-{token}-{part}", container)

    def _each(self, names: Iterable[str], work: Callable[[PodWorker], None]) -> None:
        """A failure takes its node out, and is told at once, while the others go on."""

        def guarded(worker: PodWorker) -> None:
            try:
                work(worker)
            except NixlopsError as error:
                self.run.add_problem(worker.step.node, str(error))
                self.step.warn(f"{worker.step.node}: {error}")
                worker.keep_evidence()

        parts = {node: part for node in names if (part := self.run.state(node).get("job"))}
        workers = [PodWorker(self.api, self._pod(parts[n], WORKER), self.step.on(n)) for n in parts]
        with ThreadPoolExecutor(max(len(workers), 1)) as pool:
            list(pool.map(guarded, workers))

    def _working(self) -> list[str]:
        return [node for node in self.run.info["nodes"] if self.run.state(node).get("working")]

    def _create(self, objects: list[Object]) -> None:
        """Noted first, so that clean-up finds them. What the Jobs own expires with the Jobs."""
        noted = read_json(self.run.objects_file, [])
        owners = [entry for entry in noted if "uid" in entry]
        names = [{"kind": new["kind"], "name": new["metadata"]["name"]} for new in objects]
        write_json(self.run.objects_file, noted + names)
        for new in objects:
            new["metadata"]["ownerReferences"] = owners
        made = survey.in_parallel(self.api.create, objects)
        for name, created in zip(names, made, strict=True):
            if name["kind"] == "Job":
                name.update(apiVersion=created["apiVersion"], uid=created["metadata"]["uid"])
        write_json(self.run.objects_file, noted + names)
        self.step.result["changed"] = True

    def _patch_job(self, node: str, **spec: object) -> None:
        name = f"nixlops-{self.run.info['token']}-{self.run.state(node)['job']}"
        self.api.call("PATCH", self.api.path("Job", name), {"spec": spec})

    def _with_login(self) -> tuple[Manifests, list[Object]]:
        """The run's manifests, and the pull secret that they name if a password is given."""
        manifests = self.manifests(self.api.namespace)
        image = Reference.parse(images.chosen(self.step)["reference"])
        login = self.step.image_options.login_arguments(image)
        if not login:
            return manifests, []
        names = (*manifests.pull_secrets, manifests.name())
        return replace(manifests, pull_secrets=names), [manifests.login(image.host, **login)]

    def _job_seconds(self) -> int:
        """For the start alone. The tests' time is added once they are planned."""
        return messages.start_patience(self.step) + _INSPECT_SECONDS

    def start_container(self) -> None:
        image, (manifests, secrets) = images.chosen(self.step), self._with_login()
        alone = len(self.run.info["inventory"]) == 1
        jobs = []
        for number, node in enumerate(self.run.healthy_nodes(), start=1):
            try:
                reference = lookup.for_architecture(image, self.state["nodes"][node])
            except NixlopsError as error:
                self.run.add_problem(node, str(error))
                continue
            own, part = self.step.on(node), str(number)
            resources = self.resources(node, alone)
            pod = self.worker_pod(manifests, part, own, reference, on_node(node), resources)
            jobs.append(manifests.job(part, pod, self._job_seconds()))
            pod["metadata"].setdefault("annotations", {})[RUN_ID] = self.run.info["run_id"]
            jobs[-1]["spec"]["suspend"] = True  # until the objects that it owns are there
            self.run.update_state(node, {"job": part})
        if jobs:
            self._create(jobs)
            self._create([manifests.code(bundle.build()), manifests.network_policy(), *secrets])
        self._each(self.run.healthy_nodes(), self._start_one)
        # Preflight has not seen a run that started at the same time.
        workers = survey.workers_on(self.api, set(self.run.healthy_nodes()))
        if self.step.will_measure and (rival := nodes.other_run(workers, self.run.info["token"])):
            raise NixlopsError(rival)

    def _start_one(self, worker: PodWorker) -> None:
        node = worker.step.node
        self._patch_job(node, suspend=False)
        worker.pod.await_start(self.options.start_seconds, is_running)
        self.run.update_state(node, {"working": True})
        worker.follow("facts", time.monotonic() + _INSPECT_SECONDS)
        placed = (worker.pod.seen or {}).get("spec", {}).get("nodeName")
        if placed != node:
            raise NixlopsError(f"its pod was put on {placed}, perhaps by an admission webhook")
        if facts := worker.records.facts:
            setup.record_container(worker.step, facts, self.real_gpus(node))

    def provide_etcd(self) -> None:
        if not needs_etcd(self.step.plan):
            self.step.say("No etcd: every test has a single process.")
        elif not self.step.settings.etcd:
            manifests, _ = self._with_login()
            self._create(manifests.etcd())
            pod = self._pod(ETCD, ETCD)
            try:
                pod.await_start(min(self.options.start_seconds, _ETCD_SECONDS), is_ready)
                if cause := pod.why_ended():
                    raise NixlopsError(cause)
            except NixlopsError as error:
                raise NixlopsError(f"etcd (nixlops_etcd_image): {error}") from error
            state = EtcdState(node="", workspace=None, access=manifests.etcd_access())
            write_json(self.run.etcd_file, state)

    def _measuring_seconds(self) -> int:
        return self._job_seconds() + 2 * setup.patience(self.step) + time_limit(self.step.plan)

    def start_worker(self) -> None:
        seconds = self._measuring_seconds()
        deadline = time.monotonic() + setup.patience(self.step)

        def join(worker: PodWorker) -> None:
            self._patch_job(worker.step.node, activeDeadlineSeconds=seconds)
            worker.submit(messages.config(worker.step))
            worker.follow("joined", deadline)

        self._each(self.run.healthy_nodes(), join)

    def hand_over(self) -> None:
        self._each(self.run.healthy_nodes(), lambda w: w.submit(messages.stage(w.step)))

    def follow(self) -> None:
        if not self.run.info.get("launched"):
            return
        deadline = time.monotonic() + setup.stage_seconds(self.step)
        followed = [node for node in self._working() if not self.run.problems(node)]
        self._each(followed, lambda worker: worker.follow("end", deadline))

    def retest(self) -> None:
        """A Job's deadline counts from its start, so each wave adds to all before it."""
        waves = ({**self.step.plan, "retests": wave} for wave in self.run.waves)
        limits = (setup.patience(self.step) + time_limit(cast(Plan, wave)) for wave in waves)
        seconds = self._measuring_seconds() + sum(limits)

        def hand_over(worker: PodWorker) -> None:
            def submit(wave: object) -> None:
                self._patch_job(worker.step.node, activeDeadlineSeconds=seconds)
                worker.submit(wave)

            retesting.hand_over(worker.step, submit)

        self._each(retesting.waiting(self.step), hand_over)

    def dismiss(self) -> None:
        def release(worker: PodWorker) -> None:
            with contextlib.suppress(NixlopsError):  # it also ends by itself
                worker.submit(None)

        self._each(retesting.waiting(self.step), release)

    def fetch(self) -> None:
        if self.run.objects_file.exists():
            self.follow()
            self._keep_evidence()

    def _keep_evidence(self) -> None:
        self._each(self.run.info["nodes"], PodWorker.keep_evidence)
        evidence.keep_pod(self.api, self._pod(ETCD, ETCD), self.run.path / "etcd")
        noted = read_json(self.run.objects_file)
        owners = tuple(entry["name"] for entry in noted if entry["kind"] in ("Job", "Deployment"))
        evidence.keep_events(self.api, owners, self.run.path / "events.json")

    def _salvage(self, worker: PodWorker) -> None:
        """The spool is about to go, and may hold the only copy of some logs."""
        with contextlib.suppress(NixlopsError):
            worker.catch_up("end")
        worker.records.give_up()

    def _await_removal(self) -> None:
        deadline = time.monotonic() + _REMOVAL_SECONDS
        selector = f"{RUN_LABEL}={self.run.info['token']}"
        while left := self.api.items(self.api.path("Pod"), labelSelector=selector):
            if time.monotonic() > deadline:
                names = ", ".join(pod["metadata"]["name"] for pod in left)
                raise NixlopsError(f"the cluster has not yet removed the pods {names}")
            time.sleep(0.3)

    def remove_worker(self) -> None:
        """Deletes by name, and only what the run has noted."""
        if not self.run.objects_file.exists():
            return
        self.step.result["changed"] = True
        if self.step.check_mode:
            return
        self.api.call("GET", "/version")  # a spool that is merely out of reach is not given up
        self._each(self._working(), self._salvage)
        self._keep_evidence()
        noted = [(entry["kind"], entry["name"]) for entry in read_json(self.run.objects_file)]
        survey.in_parallel(lambda entry: self.api.delete(*entry), noted)
        self._await_removal()
        self.run.etcd_file.unlink(missing_ok=True)
        self.run.objects_file.unlink()
