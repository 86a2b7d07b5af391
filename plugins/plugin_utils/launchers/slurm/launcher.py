"""The `slurm` launcher. Each step runs once, on the login node's connection, for all nodes.

An agent on each node stands in for SSH, so what happens there is what the launcher `host` does.
"""

import base64
import contextlib
import functools
from collections.abc import Callable, Iterable
from typing import cast

from ....module_utils.errors import NixlopsError
from ...model.records import SlurmState
from ...model.text import listed
from ...phases import retesting
from ...settings.elastic import runs_ep
from ...settings.slurm import SlurmOptions
from ...store.files import update_json
from ...task.task import Step
from ...workers import bundle, etcd, setup
from ...workers.records import Records
from .. import host as worker
from . import job, preflight
from .link import AgentEnded, AgentStep, Link, RelayEnded

Action = Callable[[Step], None]
_INSTALL_SECONDS = 1200  # longer than pip and apt are given
_START_SECONDS = 120
_REMOVAL_SECONDS = 30


class Launcher:
    def __init__(self, step: Step) -> None:
        self._step, self._run = step, step.run
        self._name = f"nixlops-{self._run.info['token']}"

    @functools.cached_property
    def _options(self) -> SlurmOptions:
        return SlurmOptions(self._step.variables)

    @property
    def _state(self) -> SlurmState:
        return cast(SlurmState, self._run.slurm or {})

    @functools.cached_property
    def _link(self) -> Link:
        return Link(self._step, self._state["python"], str(self._state["relay"]))

    def _each(
        self,
        nodes: Iterable[str],
        action: Action,
        on_failures: Callable[[dict[str, NixlopsError]], None],
        seconds: int = _START_SECONDS,
        for_etcd: bool = False,
        may_start: bool = False,
    ) -> None:
        """etcd has an agent of its own, outside the image, which need not hold one."""
        if not self._state.get("relay"):
            return
        job_id, work = str(self._state["job_id"]), {}
        for node in nodes:
            own, srun = self._step.on(node), []
            if may_start:
                in_image = bool(self._options.image) and not for_etcd
                srun = SlurmOptions(own.variables).srun(job_id, self._name, node, in_image)
            agent = f"etcd on {node}" if for_etcd else node
            work[node] = functools.partial(action, AgentStep(own, self._link, agent, srun, seconds))
        self._link.each(work, on_failures)

    def _take_out(self, failures: dict[str, NixlopsError]) -> None:
        """Unless the whole job has ended."""
        job.check_running(self._link, self._state["job_id"])
        for node, error in failures.items():
            self._run.add_problem(node, str(error))
            self._step.warn(f"{node}: {error}")

    def _on_healthy(self, action: Action, seconds: int = _START_SECONDS) -> None:
        try:
            self._each(self._run.healthy_nodes(), action, self._take_out, seconds)
        except (job.JobEnded, RelayEnded):
            for node in self._run.info["nodes"]:
                if self._run.state(node).get("working"):
                    self._run.update_state(node, {"working": False, "stopped": True})
            raise

    def _start_relay(self) -> None:
        path = f"{self._step.variables.required('slurm_work_dir')}/{self._name}-slurm"
        update_json(self._run.slurm_file, {"relay": path})  # first, so that clean-up finds it
        size = len(self._run.info["nodes"]) or self._options.node_count or 0
        started = self._step.module(
            "slurm_relay",
            bundle=base64.b64encode(bundle.build()).decode(),
            idle_timeout=self._options.idle_seconds(size),
            job_name=self._name,
            path=path,
            state="started",
        )
        update_json(self._run.slurm_file, {"relay": started["path"]})

    def _allocate(self) -> None:
        step, options, named = self._step, self._options, self._run.healthy_nodes()
        self._start_relay()
        if self._state["own_job"]:
            self._link.call("allocate", arguments=options.salloc(named))
        patience = step.variables.start_timeout
        job_id, nodes = job.await_nodes(self._link, self._state["job_id"], patience, step.say)
        update_json(self._run.slurm_file, {"job_id": job_id, "granted": True})
        step.say(f"nixlops: Slurm job {job_id} runs on {listed(nodes)}")
        if outside := [node for node in named if node not in nodes]:
            raise NixlopsError(f"Slurm job {job_id} does not hold {listed(outside)}")
        if len(nodes) < (options.node_count or 0):
            raise NixlopsError(
                f"Slurm job {job_id} has {len(nodes)} node(s), "
                f"and nixlops_slurm_nodes asks for {options.node_count}"
            )
        if not named:
            preflight.adopt_nodes(step, nodes)

    def _inspect(self, step: Step) -> None:
        setup.check_run_wide(step)
        found = step.module("node_info", **setup.request(step))
        if self._options.image:
            setup.record_container(step, found["node"], 0)
        else:
            setup.record(step, found["node"])
        seen, wanted = len(found["node"]["gpus"]["devices"]), self._options.gpus or 0
        picks_gpus = bool(step.settings.fabric["rails"]) or runs_ep(step.run.info.get("elastic"))
        preflight.check_gpu_share(self._state, seen, found["given_gpus"], picks_gpus)
        if seen < wanted and step.settings.gpus != 0:
            message = f"its job step sees {seen} of the {wanted} GPU(s) that were asked for"
            step.run.add_problem(step.node, message)

    def start_container(self) -> None:
        self._allocate()
        nodes, seconds = self._run.healthy_nodes(), self._step.variables.start_timeout
        self._each(nodes, self._inspect, self._take_out, seconds, may_start=True)

    def install_probe(self) -> None:
        self._on_healthy(setup.install_probe, seconds=_INSTALL_SECONDS)

    def provide_etcd(self) -> None:
        def give_up(failures: dict[str, NixlopsError]) -> None:
            job.check_running(self._link, self._state["job_id"])
            raise next(iter(failures.values()))

        healthy, wanted = self._run.healthy_nodes(), self._step.variables.optional("etcd_host")
        host = [wanted] if wanted and wanted in healthy else healthy[:1]
        self._each(
            host, etcd.provide_etcd, give_up, _INSTALL_SECONDS, for_etcd=True, may_start=True
        )

    def start_worker(self) -> None:
        self._on_healthy(worker.start_worker)

    def hand_over(self) -> None:
        self._on_healthy(worker.hand_over)

    def follow(self) -> None:
        self._on_healthy(worker.fetch)

    def retest(self) -> None:
        self._each(retesting.waiting(self._step), worker.retest, self._take_out)

    def _remove(self, nodes: list[str], action: Action, for_etcd: bool = False) -> None:
        """An agent that has ended has removed its own files, and no other can be reached later."""

        def warn(failures: dict[str, NixlopsError]) -> None:
            for node, error in failures.items():
                if not isinstance(error, AgentEnded):
                    self._step.warn(f"Cannot clean up on {node}: {error}")

        with contextlib.suppress(RelayEnded):
            self._each(nodes, action, warn, _REMOVAL_SECONDS, for_etcd)

    def remove_worker(self) -> None:
        nodes = [node for node in self._run.info["nodes"] if self._run.state(node).get("workspace")]
        self._remove(nodes, worker.remove_worker)
        for node in nodes:
            if self._run.state(node).get("working"):
                Records(self._step.on(node)).give_up()
            self._run.update_state(node, {"workspace": None})

    def release(self) -> None:
        """The relay ends the run's steps, and cancels only the job that it has asked for."""
        run, relay = self._run, self._state.get("relay")
        if not relay:
            return
        if run.etcd:
            self._remove([run.etcd["node"]], etcd.remove_etcd, for_etcd=True)
            run.etcd_file.unlink(missing_ok=True)
        self._step.module("slurm_relay", job_name=self._name, path=relay, state="absent")
        update_json(run.slurm_file, {"relay": None})
        if not (self._state["granted"] or run.halted):
            run.update_info(error="the run was stopped while it waited in Slurm's queue")


def step(name: str) -> Action:
    def run(step: Step) -> None:
        if not step.check_mode:
            getattr(Launcher(step), name)()
        elif name == "release":
            step.result["changed"] = step.run.holds_slurm_job

    return run
