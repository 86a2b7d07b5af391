"""File a worker's records in the run folder. Filing one twice changes nothing."""

import fcntl
import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

from ...module_utils import schedule
from ...module_utils.errors import NixlopsError
from ...module_utils.names import slug
from ...module_utils.schedule import Plan
from ..report.progress import Progress
from ..results.from_run import STREAMS
from ..run_folder import RunFolder, update_json, write_json


class Filer:
    def __init__(self, run: RunFolder, plan: Plan, node: str, say: Callable[[str], None]) -> None:
        self._run = run
        self._plan = plan
        self._node = node
        self._say = say
        self._tests = {test.id: test for test in schedule.all_tests(plan) if node in test.nodes}

    @cached_property
    def _rounds(self) -> int:
        return sum(1 for _ in schedule.rounds(self._plan))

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
                self._say(line)

    def file(self, record: dict[str, Any]) -> None:
        match record["type"]:
            case "rank":
                name = f"rank{int(record['rank'])}.json"
                update_json(self._attempt_dir(record) / name, record["fields"])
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
                    self._run.add_problem(self._node, message, faulty=True)
                self._run.update_state(self._node, {"working": False})
