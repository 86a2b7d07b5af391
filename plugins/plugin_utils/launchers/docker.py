"""The `docker` launcher: a worker in a container on each host, in the host's network."""

from typing import Any

from ...module_utils.containers.reference import Reference
from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ..checks import judge
from ..checks.system import MANAGE
from ..images import choice, lookup
from ..model.checks import Check
from ..model.node import Node
from ..model.traits import Traits
from ..plan import preflight
from ..store.files import write_json, write_text
from ..task.task import Task
from ..workers import bundle, inspection, messages
from ..workers.channel import Channel
from .base import Launcher

# Ansible starts containers in batches of forks, and the first must wait for the last.
_START_SECONDS_A_NODE = 15


class Container(Channel):
    @property
    def _name(self) -> str:
        return f"nixlops-{self.task.run.info['token']}-{slug(self.task.node)}"

    def _module(self, state: str, **arguments: Any) -> dict[str, Any]:
        task = self.task
        found = task.module(
            "worker_container",
            docker_host=task.settings.host.docker_host,
            name=self._name,
            run=task.run.info["token"],
            state=state,
            **arguments,
        )
        if found.get("log"):
            write_text(task.run.node_dir(task.node) / "container.log", found["log"])
        return found

    def _read_log(self, container: dict[str, Any], until: str | None) -> None:
        """Raises if the container has ended before the awaited record."""
        lines = container["log"].splitlines()
        self.records.take_log(lines)
        if container["ended"] and until and not self.records.has(until):
            said = [line for line in lines if not line.startswith('{"type"')]
            raise NixlopsError(": ".join([container["ended"], *said[-1:]]))

    def _image_arguments(self) -> dict[str, Any]:
        task = self.task
        architecture = task.run.docker_host(task.node)["docker"]["architecture"]
        image = lookup.for_architecture(choice.chosen(task), architecture)
        return {
            "image": image,
            "pull_timeout": task.settings.launch.start_timeout,
            **task.settings.images.login_arguments(Reference.parse(image)),
        }

    def pull(self) -> None:
        self._module("pulled", **self._image_arguments())

    def create(self) -> None:
        task, image = self.task, self._image_arguments()
        host = task.run.docker_host(task.node)
        gpus = len(host["gpus"]["devices"])
        start = messages.start(task, task.run.info["token"], bool(gpus), host["address"])
        start["patience"] += _START_SECONDS_A_NODE * len(task.run.info["nodes"])
        task.run.update_state(task.node, {"workspace": self._name})  # first, for clean-up
        container = self._module(
            "started",
            bundle=bundle.as_text(),
            options=task.settings.docker.options,
            python=task.settings.images.python,
            start=start,
            **image,
        )
        task.run.update_state(task.node, {"working": True})
        self._read_log(container, "facts")
        if facts := self.records.facts:
            facts["work_dir"] = task.settings.host.work_dir  # the host's, for etcd
            facts["stack"]["imex"] = host["stack"]["imex"]  # a container cannot see the daemon
            inspection.record_container(task, facts, gpus)
        elif not self.records.has("end"):
            raise NixlopsError("the worker in its container has not reported")

    def control(self, command: str, request: object) -> str:
        """Through the command: a module would take the node half a CPU second for every poll."""
        engine = self.task.settings.host.docker_host
        docker = ["docker", *([f"--host={engine}"] if engine else []), "exec", "--interactive"]
        inside = [*messages.container_control(self.task), command]
        return self.task.remote.command([*docker, self._name, *inside], request)

    def explain(self, until: str) -> None:
        self._read_log(self._module("read"), until)

    def salvage(self) -> None:
        self._read_log(self._module("read"), None)

    def close(self) -> None:
        self._module("absent")


def _inspect(task: Task) -> None:
    inspection.check_settings(task)
    settings = task.settings
    settings.check("docker")
    found = task.module(
        "docker_info",
        address=settings.network.address,
        docker_host=settings.host.docker_host,
        gpus=settings.preflight.gpus != 0,
        smi_timeout=settings.preflight.smi_timeout,
    )
    host = {name: found[name] for name in ("docker", "gpus", "stack", "address")}
    host["expected"] = inspection.expected(task)
    write_json(task.run.node_dir(task.node) / "docker.json", host)
    for problem in preflight.architecture_problems(host["docker"]["architecture"]):
        task.run.add_problem(task.node, problem)
    if not host["docker"]["has_command"]:
        task.run.add_problem(task.node, "the command docker is not on PATH")


class Docker(Launcher):
    traits = Traits(unseen="image")

    def inspect(self) -> None:
        self.each(lambda _: True, _inspect)

    def judge_hosts(self) -> list[Check]:
        hosts = {name: h for name in self.run.info["nodes"] if (h := self.run.docker_host(name))}
        fleet = [Node(name, h["gpus"], h["stack"], h["expected"]) for name, h in hosts.items()]
        checks, fix = judge.hosts(fleet), f"install nvidia-container-toolkit, or set {MANAGE}"
        for node in fleet:
            if node.has_gpus and not hosts[node.name]["docker"]["passes_gpus"]:
                checks = [c for c in checks if (c.id, c.node) != ("toolkit", node.name)]
                failure = Check("toolkit", "fail", "Docker cannot pass GPUs in", fix)
                checks += judge.leveled(node, [failure])
        return checks

    def pull(self) -> None:
        self.each(self.run.is_healthy, lambda node: Container(node).pull())

    def acquire(self) -> None:
        self.each(self.run.is_healthy, lambda node: Container(node).create())

    def judge(self, fleet: list[Node]) -> list[Check]:
        return judge.containers(fleet)

    def channel(self, node: Task) -> Channel:
        return Container(node)
