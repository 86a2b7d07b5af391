"""Reach the agents on all nodes over Ansible's one connection, that to the login node.

Each node has a thread. Whenever all of them wait, their requests travel to the relay together.
"""

import contextlib
import itertools
import json
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any

from ....module_utils.contract.layout import BUNDLE
from ....module_utils.errors import NixlopsError
from ....module_utils.parallel import fanned_out
from ....module_utils.retry import retried
from ....module_utils.slurm.texts import without_long
from ....module_utils.worker.peers import in_background
from ...task.remote import RECONNECT_PAUSES, Remote, Unreachable
from ..base import WorkersLost

_POLL_SECONDS = 4
_COMMAND_SECONDS = 50
_AT_WORK = 16  # threads at a time, since each opens files


class LinkLost(WorkersLost):
    """No fault of any compute node."""


class RelayEnded(LinkLost):
    pass


class CommandFailed(LinkLost):
    """One of Slurm's, on the login node."""


class AgentEnded(NixlopsError):
    pass


@dataclass
class _Pending:
    request: dict[str, Any]
    seconds: float
    sent: float | None = None
    reply: Future[Any] = field(default_factory=Future)


class Link:
    def __init__(self, login: Remote, python: str, relay: str) -> None:
        self._login = login
        self._command = [python, "-IS", f"{relay}/{BUNDLE}", "ask"]
        self._ids = map(f"{secrets.token_hex(4)}-{{}}".format, itertools.count())
        self._changed = threading.Condition()
        self._turns = threading.Semaphore(_AT_WORK)
        self._pending: dict[str, _Pending] = {}
        self._failures: list[tuple[str, NixlopsError]] = []
        self._threads = 0
        self._is_open = True

    def call(self, operation: str, **arguments: Any) -> Any:
        request = {"operation": operation, "arguments": arguments}
        try:
            output = retried(
                lambda: self._login.command(self._command, request), Unreachable, RECONNECT_PAUSES
            )
            answer = json.loads(output.strip().rpartition("\n")[2])
        except Unreachable as error:
            raise LinkLost(f"the login node is {error}") from error
        except (NixlopsError, ValueError) as error:
            raise RelayEnded(
                "the relay on the login node has ended, and with it the run's steps: it was "
                "killed, or the controller was silent for nixlops_slurm_idle_timeout"
            ) from error
        if "error" in answer:
            raise CommandFailed(answer["error"])
        return answer["result"]

    @contextlib.contextmanager
    def kept_alive(self) -> Iterator[None]:
        """The relay would take a long silence for the controller's end."""
        done = threading.Event()

        def ping() -> None:
            while not done.wait(_POLL_SECONDS):
                with contextlib.suppress(LinkLost):  # the next step will tell
                    self.call("ping")

        thread = in_background(ping)
        try:
            yield
        finally:
            done.set()
            thread.join()

    def ask(self, agent: str, request: Mapping[str, Any], seconds: float) -> Any:
        """From a thread of `each`."""
        with self._changed:
            if not self._is_open:
                raise LinkLost("the step has ended")
            key = next(self._ids)
            pending = self._pending[key] = _Pending({**request, "id": key, "agent": agent}, seconds)
            self._wake_if_all_wait()
        self._turns.release()
        try:
            return pending.reply.result()
        finally:
            self._turns.acquire()

    def _all_wait(self) -> bool:
        return len(self._pending) == self._threads

    def _wake_if_all_wait(self) -> None:
        if self._all_wait():
            self._changed.notify_all()

    def _exchange(self, wait: float) -> None:
        texts: dict[str, int] = {}
        unsent = [pending for pending in self._pending.values() if pending.sent is None]
        answer = self.call(
            "exchange",
            requests=[without_long(pending.request, texts) for pending in unsent],
            texts=list(texts),
            awaited={key: pending.request["agent"] for key, pending in self._pending.items()},
            wait=wait,
        )
        for key, pending in list(self._pending.items()):
            reply = answer["replies"].get(key, {})
            pending.sent = pending.sent or time.monotonic()
            if "result" in reply:
                pending.reply.set_result(reply["result"])
            elif "error" in reply:
                pending.reply.set_exception(NixlopsError(reply["error"]))
            elif "ended" in reply:
                pending.reply.set_exception(AgentEnded(f"its job step ended: {reply['ended']}"))
            elif time.monotonic() > pending.sent + pending.seconds:
                said = answer["said"].get(pending.request["agent"])
                parts = (f"it did not answer within {pending.seconds:g} s", said)
                pending.reply.set_exception(NixlopsError(": ".join(filter(None, parts))))
            else:
                continue
            del self._pending[key]

    def _run(self, node: str, work: Callable[[], None]) -> None:
        try:
            with self._turns:
                work()
        except NixlopsError as error:
            self._failures.append((node, error))
        finally:
            with self._changed:
                self._threads -= 1
                self._wake_if_all_wait()

    def each(
        self,
        work: Mapping[str, Callable[[], None]],
        on_failures: Callable[[dict[str, NixlopsError]], None],
    ) -> None:
        """`on_failures` is called at once, while the others go on. It may raise to end them."""
        self._threads, self._is_open, self._failures = len(work), True, []
        with fanned_out(lambda node: self._run(node, work[node]), work) as results, self._changed:
            try:
                while True:
                    # Not for long, since the relay must hear from us while threads are at work.
                    all_wait = self._changed.wait_for(self._all_wait, _POLL_SECONDS)
                    if self._failures:
                        failures, self._failures = dict(self._failures), []
                        on_failures(failures)
                    if not self._threads:
                        break
                    self._exchange(_POLL_SECONDS if all_wait else 0)
            finally:
                self._is_open = False
                while self._pending:
                    self._pending.popitem()[1].reply.set_exception(LinkLost("the step has ended"))
        list(results)  # raises what is no node's failure


@dataclass(frozen=True)
class Agent(Remote):
    """Runs modules and commands on a node, as Ansible would on a host."""

    link: Link
    name: str
    srun: list[str]  # that starts it; empty if it is to be there
    module_seconds: int
    branch: str | None = None  # the agent that is to run that srun, instead of the relay

    def module(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        request = {"module": name, "arguments": arguments, "srun": self.srun, "branch": self.branch}
        return dict(self.link.ask(self.name, request, self.module_seconds))

    def execute(self, command: list[str], line: str) -> Mapping[str, Any]:
        request = {"command": command, "input": line}
        return dict(self.link.ask(self.name, request, _COMMAND_SECONDS))
