"""A run's events, a JSON object a line. The terminal and the Python API both show these."""

import contextlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ..model.forecast import Stretch
from ..model.progress import Confirmed, Event, Outline, Progress, Retesting
from .files import locked

_EVENTS = "events.jsonl"
_NAMES = {Outline: "outline", Progress: "round", Retesting: "retests", Confirmed: "finding"}
_KINDS = {name: kind for kind, name in _NAMES.items()}


class Tail:
    """Reads a file of JSON lines while it grows."""

    def __init__(self, file: Path) -> None:
        self._file, self._offset = file, 0

    def news(self) -> Iterator[Any]:
        """The whole lines since the last call."""
        if not self._file.exists():
            return
        with self._file.open("rb") as file:
            file.seek(self._offset)
            whole, newline, _ = file.read().rpartition(b"\n")
        self._offset += len(whole + newline)
        for line in whole.splitlines():
            with contextlib.suppress(ValueError):  # cut short by a full disk
                yield json.loads(line)


class Follower:
    def __init__(self, folder: Path) -> None:
        self._tail = Tail(folder / _EVENTS)

    def news(self) -> Iterator[Event]:
        """The events since the last call."""
        for stored in self._tail.news():
            if kind := _KINDS.get(stored.pop("event", None)):
                if kind is Outline:
                    stored["stretches"] = [Stretch(**each) for each in stored["stretches"]]
                yield kind(**stored)


class Announcer:
    """Adds events in order, and each once. It reads each once, however many it is asked to add."""

    def __init__(self, folder: Path, say: Callable[[str], None] = lambda _: None) -> None:
        self._folder, self._follower, self._say = folder, Follower(folder), say
        self.outline: Outline | None = None
        self.progress = Progress(0, 0, "", 0)
        self.retesting = Retesting(0, 0, 0, 0, 0)
        self._confirmed: set[frozenset[str]] = set()

    def catch_up(self) -> None:
        for event in self._follower.news():
            match event:
                case Outline():
                    self.outline = event
                case Progress():
                    self.progress = event
                case Retesting():
                    self.retesting = event
                case Confirmed():
                    self._confirmed.add(frozenset(event.nodes))

    def _is_new(self, event: Event) -> bool:
        match event:
            case Outline():
                return self.outline is None
            case Progress():
                return event.round > self.progress.round
            case Retesting():
                return (event.wave, event.round) > (self.retesting.wave, self.retesting.round)
            case Confirmed():
                return frozenset(event.nodes) not in self._confirmed

    def add(self, event: Event) -> bool:
        """False if it, or a later one of its kind, is there already."""
        if not self._is_new(event):
            return False
        with locked(self._folder / _EVENTS) as events:
            self.catch_up()
            if not self._is_new(event):
                return False
            stored = {"event": _NAMES[type(event)], **asdict(event)}
            print(json.dumps(stored), file=events, flush=True)
            if not isinstance(event, Outline):
                with (self._folder / "progress.log").open("a", encoding="utf-8") as log:
                    print(event, file=log)
                self._say(str(event))  # under the lock, or the next line could overtake it
        return True
