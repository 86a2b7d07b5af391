"""The `host` launcher: a worker is a plain process, locally or over SSH."""

from ...module_utils.contract import layout
from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ..model.traits import Traits
from ..task.remote import Unreachable
from ..task.task import Task
from ..workers import bundle, inspection, terms
from ..workers.channel import Channel
from .base import Launcher


class Process(Channel):
    def __init__(self, task: Task, spool_stays: bool) -> None:
        super().__init__(task)
        self.spool_stays = spool_stays

    @property
    def _path(self) -> str | None:
        return self.task.run.state(self.task.node)["workspace"]

    def control(self, command: str, request: object) -> str:
        python = self.task.run.inspection(self.task.node)["facts"]["python"]
        beside = [python, "-IS", f"{self._path}/{layout.BUNDLE}"]
        return self.task.remote.command([*beside, command], request)

    def start(self, config: layout.Config) -> None:
        self.start_with(config, None)

    def start_with(self, config: layout.Config, stage: layout.Stage | None) -> None:
        task = self.task
        path = terms.workspace_path(task, f"node-{slug(task.node)}")
        task.run.update_state(task.node, {"workspace": path})  # first, so that clean-up finds it
        started = task.piped(
            "worker_process",
            code := bundle.as_text(),
            bundle=code,
            config={name: value for name, value in config.items() if name != "key"},
            key=config["key"],
            path=path,
            stage=stage,
            state="started",
        )
        task.run.update_state(task.node, {"working": True})
        if stage and not started.get("has_stage"):
            self.hand_over(stage)

    def salvage(self) -> None:
        if self.task.module("worker_process", state="stopped", path=self._path)["exists"]:
            self.drain()

    def close(self) -> None:
        try:
            self.control("remove", None)
        except Unreachable:
            raise
        except NixlopsError:
            # The folder may lack the worker's code, which the slower module brings.
            self.task.module("worker_process", state="absent", path=self._path)


def _inspect(task: Task) -> None:
    inspection.check_settings(task)
    request = inspection.request(task) | {"cache_dir": task.settings.host.cache_dir}
    inspection.record(task, task.piped("node_info", bundle.as_text(), **request)["node"])


class Host(Launcher):
    traits = Traits(why_no_image="the launcher host needs no image")

    def inspect(self) -> None:
        self.each(lambda _: True, _inspect)

    def channel(self, node: Task) -> Channel:
        return Process(node, spool_stays=True)
