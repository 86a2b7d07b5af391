"""Take a worker's records in order, and file them in the run folder."""

import contextlib
import fcntl
import json
import os
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils.contract import schedule
from ...module_utils.contract.names import slug
from ...module_utils.contract.signatures import DISK_FULL
from ...module_utils.errors import NixlopsError
from ...module_utils.facts.node import NodeFacts
from ..model.progress import Progress
from ..model.records import NodeState
from ..results.attempts import STREAMS
from ..store.files import update_json, write_json
from ..task.task import Step, Unreachable
from . import setup

# Runs one of worker/control.py's commands beside the worker, with a request.
Control = Callable[[str, object], str]
_POLL_SECONDS = 15
_RECONNECT_PAUSES = (1, 4)
_RECORD = '{"type"'


class Filer:
    """Filing a record twice changes nothing."""

    def __init__(self, step: Step) -> None:
        self._step = step
        self._run = step.run
        self._node = step.node

    @cached_property
    def _tests(self) -> set[str]:
        plan = self._run.stage or self._step.plan
        return {test.id for test in schedule.all_tests(plan) if self._node in test.nodes}

    @cached_property
    def _rounds(self) -> int:
        return sum(1 for _ in schedule.rounds(self._step.plan))

    def _attempt_dir(self, record: dict[str, Any]) -> Path:
        # What a node says never chooses a path: it can only name one of its own tests.
        if record["test"] not in self._tests:
            raise NixlopsError(f"the worker reported on {record['test']!r}, which is not its test")
        return self._run.attempt_dir(record["test"], int(record["attempt"]))

    def _output(self, record: dict[str, Any]) -> None:
        stream = STREAMS[STREAMS.index(record["stream"])]
        path = self._attempt_dir(record) / f"rank{int(record['rank'])}.{stream}"
        with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as log:
            log.seek(record["offset"])
            log.write(record["text"].encode())

    def _round(self, record: dict[str, Any]) -> None:
        """The node that finishes a round first announces it."""
        done = int(record["round"])
        left = round(record["seconds"] / done * (self._rounds - done))
        with (self._run.path / "progress.log").open("a+") as log:
            fcntl.flock(log, fcntl.LOCK_EX)
            log.seek(0)
            if all(earlier.round != done for earlier in Progress.find(log.read())):
                line = str(Progress(done, self._rounds, record["case"], left))
                log.write(line + "\n")
                self._step.say(line)

    def file(self, record: dict[str, Any]) -> None:
        match record["type"]:
            case "rank":
                name = f"rank{int(record['rank'])}.json"
                update_json(self._attempt_dir(record) / name, record["fields"])
                if record["fields"].get("out_of_memory"):
                    self._step.warn(f"{self._node}: the engine ran out of memory (OOMKilled)")
            case "output":
                self._output(record)
            case "abandoned":
                name = f"abandoned-{slug(self._node)}.json"
                write_json(self._attempt_dir(record) / name, record["fields"])
            case "round":
                self._round(record)
            case "end":
                if record["error"]:
                    message = f"the worker failed: {record['error']}"
                    self._run.add_problem(self._node, message)
                self._run.update_state(self._node, {"working": False})


class Records:
    def __init__(self, step: Step) -> None:
        state = step.run.state(step.node)
        self.count = state.get("next_record", 0)
        self.facts: NodeFacts | None = None
        self._offset = state.get("offset", 0)
        self._step = step
        self._filer = Filer(step)
        self._seen: set[str] = set()

    def has(self, kind: str) -> bool:
        """Whether such a record has come, or none will."""
        return not self._seen.isdisjoint((kind, "end"))

    def save(self) -> None:
        position = NodeState(offset=self._offset, next_record=self.count)
        self._step.run.update_state(self._step.node, position)

    def _take(self, line: str) -> None:
        try:
            record = json.loads(line)
            if record["seq"] != self.count:
                raise NixlopsError(f"record {self.count} of the worker is missing")
            self._filer.file(record)
        except (ValueError, LookupError, TypeError) as error:
            raise NixlopsError(
                f"record {self.count} of the worker is unreadable: {error!r}"
            ) from error
        self.facts = record.get("facts", self.facts)
        self._seen.add(record["type"])
        self._offset, self.count = self._offset + len(line) + 1, self.count + 1

    def take_from_log(self, line: str) -> bool:
        """A container's log repeats, loses and cuts lines. False at a gap."""
        try:
            number = int(json.loads(line)["seq"]) if line.startswith(_RECORD) else -1
        except (ValueError, LookupError, TypeError):
            return True  # the next whole record shows the gap
        if number == self.count:
            self._take(line.rstrip("\r\n"))
        return number < self.count

    def _poll(self, control: Control, wait: int) -> str:
        """File the spool's next records, and return the worker's state."""
        # A container or a job step takes its spool along when it is killed.
        spool_stays = wait > 0 and self._step.run.launcher == "host"
        request = {"offset": self._offset, "wait": wait, "spool_stays": spool_stays}
        output = control("follow", request)
        lines = [line.rstrip("\r") for line in output.split("\n") if line.startswith(_RECORD)]
        try:
            for line in lines[:-1]:
                self._take(line)
            return str(json.loads(lines[-1])["state"])
        except (ValueError, LookupError) as error:
            raise NixlopsError(
                f"the worker's reply is cut off after record {self.count}"
            ) from error
        finally:
            self.save()

    def _poll_with_retries(self, control: Control) -> str:
        for pause in _RECONNECT_PAUSES:
            with contextlib.suppress(Unreachable):
                return self._poll(control, _POLL_SECONDS)
            time.sleep(pause)
        return self._poll(control, _POLL_SECONDS)

    def drain(self, control: Control) -> str:
        while (state := self._poll(control, wait=0)) == "more":
            pass
        return state

    def check_alive(self, state: str, deadline: float) -> None:
        if state == "full":
            raise NixlopsError(f"{DISK_FULL}: the worker had no room for its logs, and ended")
        if state in ("gone", "frozen") or time.monotonic() > deadline:
            cause = {"gone": "died", "frozen": "froze"}.get(state, "ran out of time")
            raise NixlopsError(f"the worker {cause} before it had finished")

    def follow(self, control: Control, until: str) -> None:
        step = self._step
        deadline = time.monotonic() + setup.stage_seconds(step)
        while True:
            state = self._poll_with_retries(control)
            if self.has(until):
                return
            self.check_alive(state, deadline)

    def give_up(self) -> None:
        """The worker is about to be removed. If nothing else was wrong, that is what stops it."""
        run, node = self._step.run, self._step.node
        is_over = self.has("end") or run.problems(node) or run.halted
        interrupted = bool(run.info.get("launched")) and not is_over
        run.update_state(node, {"working": False, "stopped": interrupted})
