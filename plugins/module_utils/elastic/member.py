"""One rank of the probe's drill: a NIXL agent that writes to all its peers at once.

Nobody tells it of a death. It drops a peer when NIXL fails a transfer to that peer.
"""

from __future__ import annotations

import base64
import contextlib
import json
import os
import signal
import socket
import sys
import time
from typing import Any, NamedTuple

from ..errors import NixlopsError
from ..probe import memory
from ..probe.channel import Channel
from ..probe.cuda import Cuda
from ..probe.main import create_agent

BLOCK_BYTES = 4 << 20
DETECTION_SECONDS = 45  # UCX's keepalive notices a dead peer after 20 s
_TURN_SECONDS = 0.25
_AGENT_OPTIONS = {"backend": "UCX", "enable_pt": False, "device_list": "all"}


class Peer(NamedTuple):
    name: str
    handle: Any


class Member:
    """Its buffer has a block for each rank: its own to send, and the others' to receive."""

    def __init__(self, setup: dict[str, Any], channel: Channel) -> None:
        self._channel = channel
        self._rank: int = setup["rank"]
        cuda = Cuda() if setup["memory"] == "VRAM" else None
        self._agent = create_agent(setup["module"], _AGENT_OPTIONS, uses_gpu=bool(cuda))
        size = setup["ranks"] * BLOCK_BYTES
        self._buffer = memory.GpuBuffer(cuda, size) if cuda else memory.HostBuffer(size)
        self._agent.register_memory([(self._buffer.address, size, 0, "")], self._buffer.kind)
        self._peers: dict[int, Peer] = {}
        self._lost: list[dict[str, Any]] = []

    def _block(self, address: int) -> Any:
        place = (address + self._rank * BLOCK_BYTES, BLOCK_BYTES, 0)
        return self._agent.get_xfer_descs([place], self._buffer.kind)

    def _drop(self, rank: int) -> None:
        peer = self._peers.pop(rank)
        # After a failure, NIXL may have forgotten the peer already.
        with contextlib.suppress(Exception):
            self._agent.release_xfer_handle(peer.handle)
        with contextlib.suppress(Exception):
            self._agent.remove_remote_agent(peer.name)

    def _is_pending(self, rank: int, call: Any) -> bool:
        try:
            state = call(self._peers[rank].handle)
        except Exception as error:  # NIXL's bindings have no common base class for theirs
            state = str(error)
        if state not in ("PROC", "DONE"):
            self._lost.append({"peer": rank, "at": time.monotonic(), "cause": state})
            self._drop(rank)
        return bool(state == "PROC")

    def _post(self) -> list[int]:
        return [rank for rank in list(self._peers) if self._is_pending(rank, self._agent.transfer)]

    def _complete(self, pending: list[int]) -> None:
        deadline = time.monotonic() + DETECTION_SECONDS
        while pending:
            if time.monotonic() > deadline:
                raise NixlopsError(
                    f"its transfer to rank {pending[0]} neither ended nor failed "
                    f"within {DETECTION_SECONDS} s"
                )
            self.progress()
            pending = [r for r in pending if self._is_pending(r, self._agent.check_xfer_state)]

    def _die_in_transfer(self) -> None:
        pending = self._post()
        self._channel.send({"dying": time.monotonic()})
        os.kill(os.getpid(), signal.SIGTERM)
        self._complete(pending)  # if the signal has no effect

    def progress(self) -> None:
        self._agent.get_new_notifs()
        os.sched_yield()

    def introduce(self) -> dict[str, Any]:
        metadata = base64.b64encode(self._agent.get_agent_metadata()).decode()
        return {"card": [metadata, self._buffer.address]}

    def drop(self, leavers: list[int]) -> dict[str, Any]:
        for rank in self._peers.keys() & leavers:
            self._drop(rank)
        return {}

    def meet(self, cards: dict[str, list[Any]]) -> dict[str, Any]:
        for key, (metadata, address) in cards.items():
            name = self._agent.add_remote_agent(base64.b64decode(metadata))
            blocks = (self._block(self._buffer.address), self._block(address))
            # A write into shared memory still succeeds after its owner's death; a message fails.
            handle = self._agent.initialize_xfer("WRITE", *blocks, name, b"written")
            self._peers[int(key)] = Peer(name, handle)
        self._complete(self._post())
        return {}

    def transfer(self, seed: int, die: bool) -> dict[str, Any]:
        self._buffer.fill(seed + self._rank, BLOCK_BYTES, self._rank * BLOCK_BYTES)
        started, sent = time.monotonic(), 0
        if die:
            self._complete(self._post())  # by now its peers are sending too
            self._die_in_transfer()
        while self._peers:
            self._complete(self._post())
            sent += len(self._peers) * BLOCK_BYTES
            if time.monotonic() > started + _TURN_SECONDS:
                break
        return {"gb_s": sent / (time.monotonic() - started) / 1e9 if sent else None}

    def check(self, seed: int, senders: list[int]) -> dict[str, Any]:
        for rank in senders:
            if not self._buffer.holds(seed + rank, BLOCK_BYTES, rank * BLOCK_BYTES):
                raise NixlopsError(f"the data from rank {rank} is not what that rank has sent")
        return {}

    def serve(self) -> None:
        actions: dict[str, Any] = {
            "introduce": self.introduce,
            "drop": self.drop,
            "meet": self.meet,
            "transfer": self.transfer,
            "check": self.check,
        }
        action, arguments = self._channel.receive()  # a rank that joins later costs no CPU
        while action != "leave":
            reply = actions[action](**arguments)
            self._channel.send({**reply, "lost": self._lost})
            self._lost = []
            action, arguments = self._channel.receive(self.progress)


def main() -> None:
    setup = json.loads(sys.argv[2])
    channel = Channel(socket.socket(fileno=setup["socket"]))
    try:
        Member(setup, channel).serve()
    except Exception as error:
        with contextlib.suppress(OSError):
            is_ours = isinstance(error, NixlopsError)
            channel.send({"error": str(error) if is_ours else f"{type(error).__name__}: {error}"})
        os._exit(1)
    os._exit(0)  # tearing NIXL down can hang on a dead peer
