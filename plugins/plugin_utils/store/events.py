"""A run's events, a JSON object a line. The terminal and the Python API both show these."""

import contextlib
import fcntl
import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path

from ..model.progress import Progress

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


def add(folder: Path, progress: Progress) -> bool:
    """False if another node has finished that round first."""
    with (folder / _EVENTS).open("a") as events:
        fcntl.flock(events, fcntl.LOCK_EX)
        if any(earlier.round == progress.round for earlier in Follower(folder).news()):
            return False
        print(json.dumps({"event": "round", **asdict(progress)}), file=events)
        with (folder / "progress.log").open("a") as log:
            print(progress, file=log)
    return True
