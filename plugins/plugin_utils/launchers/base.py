"""The one interface of all launchers. As it stands here, Ansible runs a task for each node."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar

from ...module_utils.errors import NixlopsError, on_error
from ..checks import judge
from ..model.checks import Check
from ..model.node import Node
from ..model.traits import Traits
from ..store.folder import RunFolder
from ..task.task import Task
from ..workers import etcd
from ..workers.channel import Channel

Among = Callable[[str], bool]
Work = Callable[[Task], None]


class WorkersLost(NixlopsError):
    """All at once, and through no fault of their nodes."""


class Launcher(ABC):
    """It has no state, and is made anew from the run folder in each task.

    A node's failure takes that node out. An error that is raised halts the run.
    """

    traits: ClassVar[Traits]

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def run(self) -> RunFolder:
        return self.task.run

    def check_request(self, inventory: list[str], earlier: RunFolder | None) -> list[str] | None:
        """Before a run is opened. May name the nodes of one whose inventory has none."""
        return None

    def login(self) -> str | None:
        """The host to which the tasks on nodes are delegated."""
        return None

    @abstractmethod
    def inspect(self) -> None:
        """Changes nothing."""

    def judge_hosts(self) -> list[Check]:
        """Of what `inspect` has found, where that is not yet what the workers see."""
        return []

    def render(self) -> None:
        """Write the files that run the tests with no controller, if there are such."""
        return

    def pull(self) -> None:
        """Bring the image to the nodes, while no container waits for the others."""
        return

    def acquire(self) -> None:
        """Start the containers, pods or job, and inspect the nodes from inside."""
        return

    def judge(self, fleet: list[Node]) -> list[Check]:
        return judge.hosts(fleet) + judge.workers(fleet)

    def holding(self) -> AbstractContextManager[None]:
        """Keep what `acquire` has got, while the controller works by itself."""
        return nullcontext()

    def check_plan(self) -> None:
        """Raises if what `acquire` has got cannot see the plan through."""
        return

    def each(self, among: Among, work: Work, seconds: int | None = None) -> None:
        """`seconds` is for work whose modules take longer than a start."""
        if self.task.node in self.run.info["nodes"] and among(self.task.node):
            with on_error(self._take_out):
                work(self.task)

    def _take_out(self, error: NixlopsError) -> None:
        self.run.add_problem(self.task.node, str(error))
        self.task.result["problem"] = str(error)

    @abstractmethod
    def channel(self, node: Task) -> Channel: ...

    def provide_etcd(self) -> None:
        if self.task.node == etcd.host(self.task):
            etcd.provide(self.task)

    def has_worker(self, node: str) -> bool:
        """One that this playbook can reach."""
        return self.run.has_workspace(node) and (self.traits.once or node in self.task.play_hosts)

    def dismiss(self, among: Among) -> None:
        """Tell these workers that no retest follows, if that frees anything."""
        return

    def keep_evidence(self) -> None:
        """What the launcher itself knows of the workers."""
        return

    def remove_workers(self) -> None:
        if self.run.has_workspace(self.task.node):
            self.task.result["changed"] = True
            if not self.task.check_mode:
                self.channel(self.task).remove()

    def has_more(self) -> bool:
        """Whether `release` has work in this task's place."""
        return bool((state := self.run.etcd) and state["node"] == self.task.node)

    def release(self) -> None:
        """Once all workers are gone."""
        etcd.remove(self.task)
