"""An salloc, and the sruns of agents. Each ends when its standard input is closed."""

from __future__ import annotations

import base64
import collections
import contextlib
import json
import queue
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import Any

from ..errors import NixlopsError
from ..worker.peers import in_background
from . import client

# An agent's `reply` to a request; or, with none, what its srun has `said`, or why that has `ended`.
News = dict[str, Any]
_NEWS = b'{"reply": '
_HARMLESS = "lacks support for cpu binding"


class Child:
    def __init__(self, command: Sequence[str], tell: Callable[[News], None]) -> None:
        self.ending: str | None = None  # its last words, once it has ended
        self.has_ended = threading.Event()
        self._tell = tell
        self._said: collections.deque[str] = collections.deque(maxlen=3)
        self._input: queue.SimpleQueue[object] = queue.SimpleQueue()
        pipe = subprocess.PIPE
        try:
            self._process = subprocess.Popen(
                command, stdin=pipe, stdout=pipe, stderr=pipe, env=client.environment()
            )
        except OSError as error:
            raise NixlopsError(f"cannot start {command[0]}: {error.strerror}") from error
        self._name = command[0]
        in_background(self._write)
        self._listener = in_background(self._listen)
        in_background(self._read)

    def send(self, message: bytes | dict[str, Any]) -> None:
        self._input.put(message)

    def close(self) -> None:
        self._input.put(None)

    def kill(self) -> None:
        """After a SIGTERM, srun would have its step killed before that could clean up."""
        self._process.kill()

    def _write(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while message := self._input.get():
                pipe.write(message if isinstance(message, bytes) else json.dumps(message).encode())
                pipe.write(b"\n")
                pipe.flush()

    def _listen(self) -> None:
        for line in self._process.stderr or ():
            text = line.decode(errors="replace").strip()
            if text and _HARMLESS not in text:
                self._said.append(text[-300:])
                self._tell({"reply": None, "said": " | ".join(self._said)})

    def _read(self) -> None:
        for line in self._process.stdout or ():
            if line.startswith(_NEWS):
                with contextlib.suppress(ValueError):
                    self._tell(json.loads(line))
        code = self._process.wait()
        self._listener.join(2)
        self.ending = " | ".join(list(self._said)) or f"{self._name} ended with exit code {code}"
        self.has_ended.set()
        self._tell({"reply": None, "ended": self.ending})


def end(children: Collection[Child], seconds: float) -> None:
    deadline = time.monotonic() + seconds
    for child in children:
        child.close()
    for child in children:
        child.has_ended.wait(max(deadline - time.monotonic(), 0))
        child.kill()


class Agents:
    """Those that this process has started. Their news is told with the name of its `agent`."""

    def __init__(self, tell: Callable[[News], None]) -> None:
        self._tell = tell
        self._code = base64.b64encode(Path(sys.argv[0]).read_bytes())
        self._children: dict[str, Child] = {}
        self._branches: set[str] = set()

    def _start(self, name: str, srun: list[str] | None) -> None:
        def tell(news: News) -> None:
            whose = news.get("agent", name) if name in self._branches else name
            self._tell({**news, "agent": whose})

        try:
            if not srun:
                raise NixlopsError("it was never started")
            self._children[name] = Child(srun, tell)
            self._children[name].send(self._code)
        except NixlopsError as error:
            tell({"reply": None, "ended": str(error)})

    def send(self, request: dict[str, Any], branch: str | None = None) -> None:
        """`branch` is an agent that runs, and is to pass the request on to one of its own."""
        name = branch or request["agent"]
        if branch:
            self._branches.add(branch)
        if name not in self._children:
            self._start(name, None if branch else request.get("srun"))
        if name in self._children:
            self._children[name].send({"pass_on": request} if branch else request)

    def end(self, seconds: float) -> None:
        end(list(self._children.values()), seconds)
