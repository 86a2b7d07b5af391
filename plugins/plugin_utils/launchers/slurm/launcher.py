"""The `slurm` launcher. Each task runs once, on the login node's connection, for all nodes.

An agent on each node stands in for SSH, so a worker is a process as under the launcher `host`.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import cast

from ....module_utils.errors import NixlopsError
from ...model.checks import Check
from ...model.node import Node
from ...model.records import SlurmState
from ...model.text import listed
from ...model.traits import Traits
from ...settings.elastic import runs_ep
from ...store.files import update_json
from ...store.folder import RunFolder
from ...task.task import Task
from ...workers import bundle, etcd, inspection
from ...workers.channel import Channel
from ...workers.records import Records
from ..base import Among, Launcher, Work
from ..host import Process
from . import commands, job, preflight
from .link import Agent, AgentEnded, Link, RelayEnded

_ETCD_SECONDS = 1200  # longer than apt is given
_START_SECONDS = 120
_REMOVAL_SECONDS = 30


class Slurm(Launcher):
    traits = Traits(
        once=True,
        unseen="engine, GPUs and RDMA ports",
        why_no_image="the launcher slurm runs on the host, "
        "or in the image that nixlops_image names",
        why_no_toolkit="the launcher slurm has no SSH to the nodes; "
        "run toolkit.yml with an SSH inventory",
        queues=True,
    )

    @property
    def _name(self) -> str:
        return f"nixlops-{self.run.info['token']}"

    @property
    def _state(self) -> SlurmState:
        return cast(SlurmState, self.run.slurm or {})

    @functools.cached_property
    def _link(self) -> Link:
        return Link(self.task.remote, self._state["python"], str(self._state["relay"]))

    def check_request(self, inventory: list[str], earlier: RunFolder | None) -> list[str] | None:
        slurm = self.task.settings.slurm
        preflight.check_request(slurm, inventory, self.task.settings.preflight.gpus)
        nodes = earlier.info["nodes"] if earlier else []
        return nodes if len(nodes) == slurm.node_count else None  # not just any of that number

    def login(self) -> str:
        return self.task.settings.slurm.login

    def inspect(self) -> None:
        preflight.inspect(self.task)

    def _on_agents(
        self,
        nodes: Iterable[str],
        work: Work,
        on_failures: Callable[[dict[str, NixlopsError]], None],
        seconds: int,
        for_etcd: bool = False,
        may_start: bool = False,
    ) -> None:
        """etcd has an agent of its own, outside the image, which need not hold one."""
        if not self.run.holds_slurm_job:
            return
        job_id, name, by_node = str(self._state["job_id"]), self._name, {}
        for node in nodes:
            own, srun = self.task.on(node), []
            if may_start:
                in_image = bool(self.task.settings.slurm.image) and not for_etcd
                srun = commands.srun(own.settings, job_id, name, node, in_image)
            own.remote = Agent(self._link, f"etcd on {node}" if for_etcd else node, srun, seconds)
            by_node[node] = functools.partial(work, own)
        self._link.each(by_node, on_failures)

    def _take_all_out(self, failures: dict[str, NixlopsError]) -> None:
        """Unless the whole job has ended."""
        job.check_running(self._link, self._state["job_id"])
        for node, error in failures.items():
            self.run.add_problem(node, str(error))
            self.task.warn(f"{node}: {error}")

    def each(self, among: Among, work: Work, seconds: int | None = None) -> None:
        nodes = self.run.info["nodes"]
        try:
            self._on_agents(
                filter(among, nodes), work, self._take_all_out, seconds or _START_SECONDS
            )
        except (job.JobEnded, RelayEnded):
            for node in filter(self.run.is_working, nodes):
                self.run.update_state(node, {"working": False, "stopped": True})
            raise

    def channel(self, node: Task) -> Channel:
        return Process(node, spool_stays=False)

    def _start_relay(self) -> None:
        slurm = self.task.settings.slurm
        path = f"{slurm.work_dir}/{self._name}-slurm"
        update_json(self.run.slurm_file, {"relay": path})  # first, so that clean-up finds it
        size = len(self.run.info["nodes"]) or slurm.node_count or 0
        started = self.task.module(
            "slurm_relay",
            bundle=bundle.as_text(),
            # The controller is silent while it judges, which takes longer with more nodes.
            idle_timeout=slurm.idle_timeout or 60 + size,
            job_name=self._name,
            path=path,
            state="started",
        )
        update_json(self.run.slurm_file, {"relay": started["path"]})

    def _allocate(self) -> None:
        task, slurm, named = self.task, self.task.settings.slurm, self.run.healthy_nodes()
        self._start_relay()
        if self._state["own_job"]:
            self._link.call("allocate", arguments=commands.salloc(slurm, named))
        patience = task.settings.launch.start_timeout
        job_id, nodes = job.await_nodes(self._link, self._state["job_id"], patience, task.say)
        update_json(self.run.slurm_file, {"job_id": job_id, "granted": True})
        task.say(f"nixlops: Slurm job {job_id} runs on {listed(nodes)}")
        if outside := [node for node in named if node not in nodes]:
            raise NixlopsError(f"Slurm job {job_id} does not hold {listed(outside)}")
        if len(nodes) < (slurm.node_count or 0):
            raise NixlopsError(
                f"Slurm job {job_id} has {len(nodes)} node(s), "
                f"and nixlops_slurm_nodes asks for {slurm.node_count}"
            )
        if not named:
            preflight.adopt_nodes(task, nodes)

    def _inspect_inside(self, node: Task) -> None:
        slurm = self.task.settings.slurm
        inspection.check_settings(node)
        found = node.module("node_info", **inspection.request(node))
        if slurm.image:
            inspection.record_container(node, found["node"], 0)
        else:
            inspection.record(node, found["node"])
        seen, wanted = len(found["node"]["gpus"]["devices"]), slurm.gpus or 0
        picks_gpus = node.settings.links.insists_on_rails or runs_ep(self.run.info.get("elastic"))
        preflight.check_gpu_share(self._state, seen, found["given_gpus"], picks_gpus)
        if seen < wanted and node.settings.preflight.gpus != 0:
            message = f"its job step sees {seen} of the {wanted} GPU(s) that were asked for"
            self.run.add_problem(node.node, message)

    def acquire(self) -> None:
        self._allocate()
        nodes, seconds = self.run.healthy_nodes(), self.task.settings.launch.start_timeout
        self._on_agents(nodes, self._inspect_inside, self._take_all_out, seconds, may_start=True)

    def judge(self, fleet: list[Node]) -> list[Check]:
        in_part = not self._state["whole_nodes"]
        return super().judge([replace(node, in_part=in_part) for node in fleet])

    def provide_etcd(self) -> None:
        def give_up(failures: dict[str, NixlopsError]) -> None:
            job.check_running(self._link, self._state["job_id"])
            raise next(iter(failures.values()))

        host = filter(None, [etcd.host(self.task)])
        self._on_agents(host, etcd.provide, give_up, _ETCD_SECONDS, for_etcd=True, may_start=True)

    def _remove(self, nodes: list[str], work: Work, for_etcd: bool = False) -> None:
        """An agent that has ended has removed its own files, and no other can be reached later."""

        def warn(failures: dict[str, NixlopsError]) -> None:
            for node, error in failures.items():
                if not isinstance(error, AgentEnded):
                    self.task.warn(f"Cannot clean up on {node}: {error}")

        with contextlib.suppress(RelayEnded):
            self._on_agents(nodes, work, warn, _REMOVAL_SECONDS, for_etcd)

    def remove_workers(self) -> None:
        nodes = list(filter(self.run.has_workspace, self.run.info["nodes"]))
        self.task.result["changed"] = bool(nodes)
        if self.task.check_mode:
            return
        self._remove(nodes, lambda node: self.channel(node).remove())
        for node in nodes:
            if self.run.is_working(node):
                Records(self.task.on(node)).give_up()
            self.run.update_state(node, {"workspace": None})

    def has_more(self) -> bool:
        return self.run.holds_slurm_job

    def release(self) -> None:
        """The relay ends the run's steps, and cancels only the job that it has asked for."""
        run, relay = self.run, self._state["relay"]
        if self.task.check_mode:
            self.task.result["changed"] = True
            return
        if run.etcd:
            self._remove([run.etcd["node"]], etcd.remove, for_etcd=True)
            run.etcd_file.unlink(missing_ok=True)
        self.task.module("slurm_relay", job_name=self._name, path=relay, state="absent")
        update_json(run.slurm_file, {"relay": None})
        if not (self._state["granted"] or run.halted):
            run.update_info(error="the run was stopped while it waited in Slurm's queue")
