"""The salloc and the sruns that a relay owns. Each ends when its standard input is closed."""

from __future__ import annotations

import collections
import contextlib
import json
import queue
import subprocess
import threading
from collections.abc import Sequence
from typing import Any

from ..errors import NixlopsError
from ..worker.peers import in_background
from . import client
from .agent import REPLY

_HARMLESS = "lacks support for cpu binding"


class Child:
    def __init__(self, command: Sequence[str], changed: threading.Condition) -> None:
        self.replies: dict[str, dict[str, Any]] = {}
        self.ending: str | None = None  # its last words, once it has ended
        self._changed = changed
        self._said: collections.deque[str] = collections.deque(maxlen=3)
        self._input: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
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

    @property
    def last_words(self) -> str:
        return " | ".join(list(self._said))

    def send(self, line: bytes) -> None:
        self._input.put(line + b"\n")

    def close(self) -> None:
        self._input.put(None)

    def kill(self) -> None:
        """After a SIGTERM, srun would have its step killed before that could clean up."""
        self._process.kill()

    def _write(self) -> None:
        assert self._process.stdin is not None
        with contextlib.suppress(OSError), self._process.stdin as pipe:
            while data := self._input.get():
                pipe.write(data)
                pipe.flush()

    def _listen(self) -> None:
        for line in self._process.stderr or ():
            text = line.decode(errors="replace").strip()
            if text and _HARMLESS not in text:
                self._said.append(text[-300:])

    def _read(self) -> None:
        for line in self._process.stdout or ():
            if line.startswith(REPLY.encode()):
                with contextlib.suppress(ValueError), self._changed:
                    reply = json.loads(line)
                    self.replies[reply["reply"]] = reply
                    self._changed.notify_all()
        code = self._process.wait()
        self._listener.join(2)
        with self._changed:
            self.ending = self.last_words or f"{self._name} ended with exit code {code}"
            self._changed.notify_all()
