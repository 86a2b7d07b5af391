"""Engine processes, and the ranks of a test whose output they deliver."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from .. import commands
from ..contract import signatures
from ..contract.masking import Secrets
from ..errors import NixlopsError
from ..facts import memory, ports
from ..workspace import Workspace
from .peers import in_background
from .spool import Spool
from .valve import Valve

MAX_STREAM_BYTES = 64 << 20
_MAX_LINE_BYTES = 1 << 20
_STREAMS = ("stdout", "stderr")
_WATCHED = (
    signatures.LISTENING,
    signatures.HELD,
    signatures.ALL_MET,
    signatures.CONFIGURATION,
    signatures.REGISTERED,
    signatures.TABLE_HEADER,
    signatures.CONSISTENCY_FAILED,
    signatures.ASIO_ABORT,
    *signatures.ASIO_SETUP_FAILURES,
)
_ROW = re.compile(r'^(?:\d+ +\d+ +\d|\{"probe": "row")', re.M)
# A child dies with the thread that has started it, and a test's own thread ends with the test.
_STARTER = ThreadPoolExecutor(1)


class Rank:
    """One process's part in one attempt. It records all that the process says."""

    def __init__(
        self, key: Mapping[str, Any], spool: Spool, secrets: Secrets, changed: threading.Condition
    ) -> None:
        self.seen: dict[str, float] = {}  # to when, by the monotonic clock
        self.first_row: float | None = None  # when it came, by the wall clock
        self.ended = False
        self.exit_code: int | None = None
        self.stopped_by: str | None = None
        self._record = functools.partial(spool.write, **key)
        self._secrets = secrets
        self._changed = changed
        self._written = dict.fromkeys(_STREAMS, 0)
        self._truncated = False
        self._started, self._wall_clock = time.monotonic(), time.time()
        self._oom_kills = memory.oom_kills()
        self._counters = ports.counters()

    def describe(self, **fields: Any) -> None:
        self._record("rank", fields=fields)

    def output(self, stream: str, text: str) -> None:
        with self._changed:
            if self.ended or not text:
                return
            for line in filter(text.__contains__, _WATCHED):
                self.seen.setdefault(line, time.monotonic())
            if not self.first_row and stream == "stdout" and _ROW.search(text):
                self.first_row = time.time()
            text = self._secrets.mask(text)
            size = len(text.encode())
            if self._truncated or self._written[stream] + size > MAX_STREAM_BYTES:
                self._truncated = True
            else:
                self._record("output", stream=stream, offset=self._written[stream], text=text)
                self._written[stream] += size
            self._changed.notify_all()

    def end(self, exit_code: int | None) -> None:
        with self._changed:
            if self.ended:
                return
            self.ended, self.exit_code = True, exit_code
            killed = exit_code == 128 + signal.SIGKILL and not self.stopped_by
            self.describe(
                exit_code=exit_code,
                out_of_memory=killed and memory.oom_kills() > self._oom_kills,
                stopped_by=self.stopped_by,
                started=round(self._wall_clock, 3),
                seconds=round(time.monotonic() - self._started, 3),
                bytes=self._written,
                truncated=self._truncated,
                traffic=ports.traffic_since(self._counters),
            )
            self._changed.notify_all()


class EngineProcess:
    """A process that dies with the worker. With an `end_marker` it serves rank after rank."""

    def __init__(
        self,
        workspace: Workspace,
        command: Sequence[str],
        env: Mapping[str, str],
        rank: Rank,
        lifetime: int,
        cpus: set[int],
        end_marker: str | None = None,
        stdin: IO[bytes] | None = None,
        valve: Valve | None = None,
    ) -> None:
        die_with_worker = commands.bound_to_parent()

        def bind_to_worker() -> None:
            die_with_worker()
            signal.alarm(lifetime)  # holds even if the worker freezes
            os.sched_setaffinity(0, cpus)

        self.exited = False
        self._rank = rank
        self._end_marker = end_marker
        self._open_streams = set(_STREAMS)
        self._lock = threading.Lock()
        self._valve = valve
        try:
            self._process = _STARTER.submit(
                workspace.spawn,
                command,
                env,
                stdin=subprocess.PIPE if end_marker else stdin or subprocess.DEVNULL,
                stdout=valve.inlet if valve else subprocess.PIPE,
                stderr=subprocess.PIPE,
                preexec_fn=bind_to_worker,
            ).result()
        except NixlopsError:
            if valve:
                valve.open()
                valve.outlet.close()
            raise
        pipes = (valve.outlet if valve else self._process.stdout, self._process.stderr)
        self._readers = [
            in_background(functools.partial(self._read, stream, pipe))
            for stream, pipe in zip(_STREAMS, pipes)
            if pipe
        ]
        in_background(self._reap)

    @property
    def is_idle(self) -> bool:
        return self._rank.exit_code == 0 and not self.exited

    def tell(self, line: str) -> bool:
        """Whether the process still listens."""
        assert self._process.stdin is not None
        with self._lock, contextlib.suppress(OSError, ValueError):
            os.write(self._process.stdin.fileno(), line.encode() + b"\n")
            return True
        return False

    def serve(self, rank: Rank, request: str) -> None:
        with self._lock:
            self._rank, self._open_streams = rank, set(_STREAMS)
        if not self.tell(request):
            rank.end(self._exit_code())

    def release(self) -> None:
        """Of one that is held before its transfers."""
        if self._valve:
            self._valve.open()
        else:
            self.tell("go")

    def _deliver(self, stream: str, data: bytes) -> None:
        text = data.decode(errors="replace")
        with self._lock:
            rank = self._rank
            if self._end_marker and self._end_marker in text:
                text = text[: text.index(self._end_marker)]
                self._open_streams.discard(stream)
            rank.output(stream, text)
            if not self._open_streams:
                rank.end(0)

    def _read(self, stream: str, pipe: IO[bytes]) -> None:
        # Whole lines only, so that no secret or signature is cut in two.
        pending = b""
        with pipe:
            while chunk := os.read(pipe.fileno(), 1 << 16):
                pending += chunk
                cut = len(pending) if len(pending) > _MAX_LINE_BYTES else pending.rfind(b"\n") + 1
                self._deliver(stream, pending[:cut])
                if self._valve and pipe is self._valve.outlet:
                    self._valve.after(pending[:cut])
                pending = pending[cut:]
        self._deliver(stream, pending)

    def _exit_code(self) -> int | None:
        code = self._process.returncode
        return code if code is None or code >= 0 else 128 - code

    def _reap(self) -> None:
        # Until it is reaped the process keeps its id, so the signal cannot hit a stranger.
        os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOWAIT)
        self.kill()
        with self._lock:
            self.exited = True
        self._process.wait()
        if self._valve:
            self._valve.open()
        for reader in self._readers:
            reader.join(5)
        with self._lock:
            if self._process.stdin:
                self._process.stdin.close()
        self._rank.end(self._exit_code())

    def kill(self) -> None:
        with self._lock, contextlib.suppress(ProcessLookupError):
            if not self.exited:
                os.killpg(self._process.pid, signal.SIGKILL)
