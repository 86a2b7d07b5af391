"""Take a worker's records in order, and file them in the run folder."""

import json
import os
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils.contract import share
from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ...module_utils.facts.node import NodeFacts
from ..model.progress import Progress
from ..model.records import NodeState
from ..results.attempts import STREAMS
from ..store import events
from ..store.files import update_json, write_json
from ..task.task import Task
from . import assignment

_RECORD = '{"type"'


class Filer:
    """Filing a record twice changes nothing."""

    def __init__(self, task: Task) -> None:
        self._task = task
        self._run = task.run
        self._node = task.node
        self._ranks: dict[Path, dict[str, Any]] = {}  # what `flush` has yet to write

    @cached_property
    def _events(self) -> events.Announcer:
        return events.Announcer(self._run.path, self._task.say)

    @cached_property
    def _tests(self) -> set[str]:
        plan = assignment.present_plan(self._task)
        return {test.id for test in share.own_tests(plan)}

    @cached_property
    def _rounds(self) -> int:
        return assignment.of(self._task)["plan"]["share"]["rounds"]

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
        """The first node to report a round announces it, and any earlier one that nobody has.

        A node sits out some rounds, and with few forks it is heard late.
        """
        done, seconds = min(int(record["round"]), self._rounds), float(record["seconds"])
        if done > self._events.progress.round:
            self._events.catch_up()
        if not (outline := self._events.outline):
            return
        for number in range(self._events.progress.round + 1, done + 1):
            case, left = outline.stretch_of(number).name, outline.seconds_left(done, seconds)
            self._events.add(Progress(number, self._rounds, case, left, round(seconds, 1)))

    def _retest(self, record: dict[str, Any]) -> None:
        self._events.catch_up()
        wave = self._events.retesting
        if (done := int(record["round"])) in range(1, wave.rounds + 1):
            left = round(float(record["seconds"]) / done * (wave.rounds - done))
            self._events.add(replace(wave, round=done, seconds_left=left))

    def flush(self) -> None:
        """A rank has three records, and one write serves all that have come together."""
        for path, fields in self._ranks.items():
            try:
                update_json(path, fields)
            except ValueError as error:  # such as NaN, which JSON cannot hold
                raise NixlopsError(f"a record of the worker is unreadable: {error!r}") from error
        self._ranks.clear()

    def file(self, record: dict[str, Any]) -> None:
        match record["type"]:
            case "rank":
                path = self._attempt_dir(record) / f"rank{int(record['rank'])}.json"
                if path not in self._ranks:
                    path.parent.mkdir(parents=True, exist_ok=True)  # for its output
                self._ranks.setdefault(path, {}).update(record["fields"])
                if record["fields"].get("out_of_memory"):
                    self._task.warn(f"{self._node}: the engine ran out of memory (OOMKilled)")
            case "output":
                self._output(record)
            case "abandoned" | "counters" | "flow" as kind:
                name = f"{kind}-{slug(self._node)}.json"
                write_json(self._attempt_dir(record) / name, record["fields"])
            case "round":
                self._round(record)
            case "retest":
                self._retest(record)
            case "end":
                self.flush()
                if record["error"]:
                    message = f"the worker failed: {record['error']}"
                    self._run.add_problem(self._node, message)
                self._run.update_state(self._node, {"working": False})


class Records:
    def __init__(self, task: Task) -> None:
        state = task.run.state(task.node)
        self.count = state.get("next_record", 0)
        self.facts: NodeFacts | None = None
        self.offset = state.get("offset", 0)
        self._task = task
        self._filer = Filer(task)
        self._seen: set[str] = set()

    def has(self, kind: str) -> bool:
        """Whether such a record has come, or none will."""
        return not self._seen.isdisjoint((kind, "end"))

    def save(self) -> None:
        self._filer.flush()
        position = NodeState(offset=self.offset, next_record=self.count)
        self._task.run.update_state(self._task.node, position)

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
        self.offset, self.count = self.offset + len(line) + 1, self.count + 1

    def _take_logged(self, line: str) -> bool:
        try:
            number = int(json.loads(line)["seq"]) if line.startswith(_RECORD) else -1
        except (ValueError, LookupError, TypeError):
            return True  # the next whole record shows the gap
        if number == self.count:
            self._take(line.rstrip("\r\n"))
        return number < self.count

    def take_log(self, lines: Iterable[str], until: str = "end", is_live: bool = False) -> bool:
        """A container's log repeats, loses and cuts lines. False at a gap."""
        count = self.count
        try:
            for line in lines:
                if not self._take_logged(line):
                    return False
                if self.has(until):
                    break
                if is_live:  # the next line may be long in coming
                    self._filer.flush()
            return True
        finally:
            if self.count > count:
                self.save()

    def take_reply(self, output: str) -> str:
        """File the records that the spool has given, and return the worker's state."""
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

    def give_up(self) -> None:
        """The worker is about to be removed. If nothing else was wrong, that is what stops it."""
        run, node = self._task.run, self._task.node
        is_over = self.has("end") or run.problems(node) or run.halted
        interrupted = run.stage.is_launched and not is_over
        run.update_state(node, {"working": False, "stopped": interrupted})
