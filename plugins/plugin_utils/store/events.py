"""A run's events, a JSON object a line. The terminal and the Python API both show these."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ..model.progress import Progress
from .files import locked

_EVENTS = "events.jsonl"


class Follower:
    def __init__(self, folder: Path) -> None:
        self._file, self._offset = folder / _EVENTS, 0

    def news(self) -> Iterator[Progress]:
        """The events since the last call."""
        if not self._file.exists():
            return
        with self._file.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        for line in whole.splitlines():
            event = {}
            with contextlib.suppress(ValueError):  # cut short by a full disk
                event = json.loads(line)
            if event.pop("event", None) == "round":
                yield Progress(**event)


class Announcer:
    """It reads each event once, however many it is asked to add."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._follower = folder, Follower(folder)
        self._rounds: set[int] = set()

    def add(self, progress: Progress) -> bool:
        """False if another node has finished that round first."""
        if progress.round in self._rounds:
            return False
        with locked(self._folder / _EVENTS) as events:
            self._rounds.update(earlier.round for earlier in self._follower.news())
            if progress.round in self._rounds:
                return False
            print(json.dumps({"event": "round", **asdict(progress)}), file=events)
            with (self._folder / "progress.log").open("a") as log:
                print(progress, file=log)
        return True
