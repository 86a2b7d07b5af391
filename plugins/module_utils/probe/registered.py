"""The buffer that NIXL knows. Making and registering one takes longer than a fast transfer."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

from . import memory
from .cuda import Cuda


@contextlib.contextmanager
def registered(agent: Any, buffer: memory.Buffer, size: int) -> Iterator[memory.Buffer]:
    # No `finally`: after an error a transfer may be in flight, and the process ends instead.
    registration = agent.register_memory([(buffer.address, size, buffer.device, "")], buffer.kind)
    yield buffer
    agent.deregister_memory(registration)
    buffer.close()


class Keeper:
    """Keeps one buffer from test to test, for as long as they want the same."""

    def __init__(self, agent: Any, gpu: Cuda | None) -> None:
        self.agent, self.gpu = agent, gpu
        self._undo = contextlib.ExitStack()
        self._kept: dict[tuple[str, int, bool], memory.Buffer] = {}

    def buffer(self, kind: str, size: int, on_fabric: bool) -> memory.Buffer:
        if (wanted := (kind, size, on_fabric)) not in self._kept:
            self._undo.close()
            fresh = memory.allocate(kind, size, self.gpu, on_fabric)
            self._kept = {wanted: self._undo.enter_context(registered(self.agent, fresh, size))}
        return self._kept[wanted]
