"""The `slurm` launcher. Each task runs once, on the login node's connection, for all nodes.

An agent on each node stands in for SSH, so a worker is a process as under the launcher `host`.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

from ....module_utils.errors import NixlopsError
from ...model.checks import Check
from ...model.node import Node
from ...model.records import SlurmState
from ...model.text import listed
from ...model.traits import Traits
from ...store.files import update_json
from ...store.folder import RunFolder
from ...task.task import Task
from ...workers import bundle, etcd
from ...workers.channel import Channel
from ...workers.records import Records
from ..base import Among, Launcher, Work
from ..host import Process
from . import commands, forecast, job, preflight, share, spread, time_limit, topology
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
        if slurm.node_count and self.task.settings.tests.suspects:
            raise NixlopsError("nixlops_suspects needs names in nixlops_slurm_nodes, not a number")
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
        agent: Callable[[Task], Agent],
    ) -> None:
        if not self.run.holds_slurm_job:
            return
        by_node = {}
        for node in nodes:
            own = self.task.on(node)
            own.remote = agent(own)
            by_node[node] = functools.partial(work, own)
        self._link.each(by_node, on_failures)

    def _agent(self, node: Task, seconds: int, role: str | None = None) -> Agent:
        """One that runs already: the worker's, or a helper's."""
        return Agent(self._link, f"{role} on {node.node}" if role else node.node, [], seconds)

    def _new_helper(self, node: Task, seconds: int, role: str) -> Agent:
        """A further agent on the node, outside the image, which need hold neither etcd nor srun."""
        steps = commands.Steps(str(self._state["job_id"]), self._name, {})
        srun = steps.of_helper(node.settings, node.node, role)
        return replace(self._agent(node, seconds, role), srun=srun)

    def _take_all_out(self, failures: dict[str, NixlopsError]) -> None:
        """Unless the whole job has ended."""
        job.check_running(self._link, self._state["job_id"])
        for node, error in failures.items():
            self.run.add_problem(node, str(error))
            self.task.warn(f"{node}: {error}")

    def each(self, among: Among, work: Work, seconds: int | None = None) -> None:
        nodes = self.run.info["nodes"]
        try:
            agent = functools.partial(self._agent, seconds=seconds or _START_SECONDS)
            self._on_agents(filter(among, nodes), work, self._take_all_out, agent)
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
            # Between two tasks the controller is silent, and for longer with more nodes.
            idle_timeout=slurm.idle_timeout or 60 + size,
            job_name=self._name,
            path=path,
            state="started",
        )
        update_json(self.run.slurm_file, {"relay": started["path"]})

    def _await_job(self, cluster: Mapping[str, Any]) -> tuple[str, list[str]]:
        task, patience = self.task, self.task.settings.launch.start_timeout
        if not self._state["own_job"]:
            return job.await_nodes(self._link, self._state["job_id"], patience, task.say)
        named, gpus = self.run.healthy_nodes(), min(preflight.gpus_each(task, cluster))

        def ask_for(minutes: int) -> tuple[str, list[str]]:
            arguments = commands.salloc(task.settings.slurm, named, minutes, gpus)
            self._link.call("allocate", arguments=arguments)
            return job.await_nodes(self._link, None, patience, task.say)

        offers = preflight.minutes(task, cluster)
        for minutes, fewer in itertools.pairwise(offers):
            with contextlib.suppress(job.TooLong):
                return ask_for(minutes)
            task.say(f"nixlops: Slurm does not allow {minutes} min; asking for {fewer}")
        return ask_for(offers[-1])

    def _allocate(self, cluster: Mapping[str, Any]) -> str:
        task, slurm, named = self.task, self.task.settings.slurm, self.run.healthy_nodes()
        job_id, nodes = self._await_job(cluster)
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
        return job_id

    def _steps(self, job_id: str, cluster: Mapping[str, Any]) -> commands.Steps:
        gres = job.look_up(self._link, "gres", job_id=job_id)
        if self._state["own_job"] and (gpus := self.task.settings.slurm.gpus):
            # With --exclusive, the job holds more than it has asked for.
            gres = {node: held | {"gpu": gpus} for node, held in gres.items()}
        return commands.Steps(job_id, self._name, gres, cluster["has_container_env"])

    def acquire(self) -> None:
        self._start_relay()
        cluster = job.look_up(self._link, "cluster")
        steps = self._steps(self._allocate(cluster), cluster)
        positions = topology.positions(self.task, cluster["topology"])
        update_json(self.run.slurm_file, {"positions": positions})
        branches = spread.start_branches(
            self._link,
            spread.groups(self.run.healthy_nodes(), cluster["srun_ports"]),
            lambda node: self._new_helper(self.task.on(node), _START_SECONDS, "branch"),
            self._take_all_out,
        )
        nodes, seconds = self.run.healthy_nodes(), self.task.settings.launch.start_timeout
        gpus = {node: cluster["nodes"].get(node, {}).get("gpus", 0) for node in nodes}
        manages_gpus = any(gpus.values())
        shares = {node: share.NONE for node in nodes if manages_gpus and not gpus[node]}

        def start(node: Task) -> Agent:
            srun = steps.of_worker(node.settings, node.node)
            return Agent(self._link, node.node, srun, seconds, branches.get(node.node))

        def inspect(node: Task) -> None:
            held = steps.gres.get(node.node, {}).get("gpu", 0)
            if share.inspect(node, gpus[node.node], held):
                shares[node.node] = share.PART

        self._on_agents(nodes, inspect, self._take_all_out, start)
        update_json(self.run.slurm_file, {"shares": shares})

    def judge(self, fleet: list[Node]) -> list[Check]:
        shares = self._state.get("shares", {})
        fleet = [replace(node, in_part=shares.get(node.name) == share.PART) for node in fleet]
        checks = [share.excused(c, shares.get(str(c.node))) for c in super().judge(fleet)]
        return checks + [share.partly_tested(node) for node in fleet if node.in_part]

    def holding(self) -> contextlib.AbstractContextManager[None]:
        return self._link.kept_alive() if self.run.holds_slurm_job else super().holding()

    def check_plan(self) -> None:
        with self.holding():
            needed = forecast.of_plan(self.task.settings, self.task.plan)
        running = job.check_running(self._link, self._state["job_id"])
        time_limit.check_job(running, self._state["own_job"], needed, self.task.warn)

    def provide_etcd(self) -> None:
        def give_up(failures: dict[str, NixlopsError]) -> None:
            job.check_running(self._link, self._state["job_id"])
            raise next(iter(failures.values()))

        host = filter(None, [etcd.host(self.task)])
        agent = functools.partial(self._new_helper, seconds=_ETCD_SECONDS, role="etcd")
        self._on_agents(host, etcd.provide, give_up, agent)

    def _remove(self, nodes: list[str], work: Work, role: str | None = None) -> None:
        """An agent that has ended has removed its own files, and no other can be reached later."""

        def warn(failures: dict[str, NixlopsError]) -> None:
            for node, error in failures.items():
                if not isinstance(error, AgentEnded):
                    self.task.warn(f"Cannot clean up on {node}: {error}")

        with contextlib.suppress(RelayEnded):
            agent = functools.partial(self._agent, seconds=_REMOVAL_SECONDS, role=role)
            self._on_agents(nodes, work, warn, agent)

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
            self._remove([run.etcd["node"]], etcd.remove, "etcd")
            run.etcd_file.unlink(missing_ok=True)
        self.task.module("slurm_relay", job_name=self._name, path=relay, state="absent")
        update_json(run.slurm_file, {"relay": None})
        if not (self._state["granted"] or run.halted):
            run.update_info(error="the run was stopped while it waited in Slurm's queue")
