"""One test, driven through NIXL's Python API."""

from __future__ import annotations

import base64
import functools
import json
import math
import secrets
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..contract.signatures import CONSISTENCY_FAILED
from ..contract.workload import iterations, sweep_points
from ..errors import NixlopsError
from . import memory
from .channel import Channel
from .orders import Orders
from .pace import Pace
from .registered import Keeper, registered

# Asks the far end of a transfer to fill its buffer with a pattern, to check for one, or only to
# map the pages that it has not yet used.
FarEnd = Callable[[str, int, int], bool]
# nixlbench sends one with each transfer. Without it, TCP can read less than half as much.
NOTIFICATION = b"0xBEEF"
# Between these two the target does not poll, and leaves its core to processes that still start.
_REST, _WAKE = "rest", "wake"


def say(event: str, **fields: Any) -> None:
    # In one write, so that no line of UCX's threads comes before the newline.
    print(json.dumps({"probe": event, **fields}) + "\n", end="", flush=True)


def progress(agent: Any, pace: Pace) -> None:
    """Transports without RDMA move data only while the target calls into NIXL."""
    for _ in pace.burst:
        if agent.get_new_notifs():
            pace.lap()
    pace.pause()


class Manner(NamedTuple):
    """Of a test that runs beside others. It waits for an order before its last row is timed."""

    orders: Orders
    is_flow: bool  # and after that row it keeps sending, until the next order


def _act(buffer: memory.Buffer, action: str, seed: int, length: int) -> bool:
    if action == "check":
        return buffer.holds(seed, length)
    if action == "fill" or buffer.filled < length:
        buffer.fill(seed, length)
    return True


class Transfers:
    def __init__(
        self, keeper: Keeper, options: Mapping[str, Any], manner: Manner | None = None
    ) -> None:
        self._manner = manner
        self._agent = keeper.agent
        self._options = options
        self._keeper = keeper
        self._size: int = options["total_buffer_size"]

    def _buffer(self, role: str) -> memory.Buffer:
        kind = self._options[f"{role}_seg_type"]
        return self._keeper.buffer(kind, self._size, self._options["enable_vmm"])

    def _transfer(self, handle: Any, pace: Pace) -> float:
        state = self._agent.transfer(handle)
        while state == "PROC":
            for _ in pace.burst:
                if (state := self._agent.check_xfer_state(handle)) != "PROC":
                    break
            else:
                pace.pause()
        if state != "DONE":
            raise NixlopsError(f"the transfer ended in state {state}")
        return pace.lap()

    def _blocks(self, region: tuple[str, int, int], block: int, batch: int) -> Any:
        kind, address, device = region
        blocks = [(address + index * block, block, device) for index in range(batch)]
        return self._agent.get_xfer_descs(blocks, kind)

    def _timed(self, handle: Any, pace: Pace, block: int, batch: int) -> dict[str, float]:
        count = iterations(self._options, "num_iter", block)
        started = time.perf_counter()
        durations = [self._transfer(handle, pace) for _ in range(count)]
        elapsed = time.perf_counter() - started
        return {
            "block_size": block,
            "batch_size": batch,
            "bandwidth_gb_s": block * batch * count / elapsed / 1e9,
            "avg_latency_us": elapsed / (count * batch) * 1e6,
            "avg_tx_us": sum(durations) / count * 1e6,
            "p99_tx_us": sorted(durations)[math.ceil(count * 0.99) - 1] * 1e6,
        }

    def _sweep(
        self, local: memory.Buffer, region: tuple[str, int, int], peer: str, far: FarEnd
    ) -> None:
        options = self._options

        def near(action: str, seed: int, length: int) -> bool:
            return _act(local, action, seed, length)

        source, destination = (near, far) if options["op_type"] == "WRITE" else (far, near)
        points = sweep_points(options)
        for block, batch in points:
            manner = self._manner if (block, batch) == points[-1] else None
            flow = manner if manner and manner.is_flow else None
            length = block * batch
            pace = Pace(length)
            handle = self._agent.initialize_xfer(
                options["op_type"],
                self._blocks((local.kind, local.address, local.device), block, batch),
                self._blocks(region, block, batch),
                peer,
                b"" if region[0] == "FILE" else NOTIFICATION,
            )
            # A flow connects first, and warms up under load, until all the others have begun too.
            warm_up = iterations(options, "warmup_iter", block)
            for _ in range(1 if flow else warm_up):
                self._transfer(handle, pace)
            # A new pattern after the warm-up, so that only the timed transfers can deliver it.
            seed = secrets.randbits(62)
            source("fill", seed, length)
            destination("map", seed + 1, length)
            if manner:
                far(_REST, seed, length)
                say("held")
                manner.orders.take()
                far(_WAKE, seed, length)
            pace.forget()
            for _ in range(warm_up if flow else 0):
                self._transfer(handle, pace)
            row = self._timed(handle, pace, block, batch)
            if flow:
                say("row", **row)
                while not flow.orders.is_waiting():
                    self._transfer(handle, pace)
                flow.orders.take()
            self._agent.release_xfer_handle(handle)
            if options["check_consistency"] and not destination("check", seed, length):
                raise NixlopsError(f"{CONSISTENCY_FAILED} at block size {block}, batch {batch}")
            if not flow:
                say("row", **row)

    def on_file(self, folder: Path) -> None:
        direct = self._options["storage_enable_direct"]
        file = memory.FileBuffer(folder / "probe.data", self._size, direct)
        with registered(self._agent, file, self._size):
            region = (file.kind, file.address, file.device)
            far = functools.partial(_act, file)
            self._sweep(self._buffer("initiator"), region, self._agent.name, far)

    def as_initiator(self, channel: Channel) -> None:
        def far(action: str, seed: int, length: int) -> bool:
            channel.send([action, seed, length])
            return channel.receive() is True

        local = self._buffer("initiator")
        channel.send("describe")
        metadata, address, device = channel.receive()
        peer = self._agent.add_remote_agent(base64.b64decode(metadata))
        peer = peer.decode() if isinstance(peer, bytes) else peer
        self._sweep(local, (self._options["target_seg_type"], address, device), peer, far)
        self._agent.remove_remote_agent(peer)
        channel.send("done")

    def as_target(self, channel: Channel) -> None:
        local = self._buffer("target")
        channel.receive()
        metadata = base64.b64encode(self._agent.get_agent_metadata()).decode()
        channel.send([metadata, local.address, local.device])
        pace = Pace(max(block * batch for block, batch in sweep_points(self._options)))
        serve, action = functools.partial(progress, self._agent, pace), _WAKE
        while (message := channel.receive(None if action == _REST else serve)) != "done":
            action, seed, length = message
            if not 0 < length <= self._size:
                raise NixlopsError(f"the peer asked for {length} of {self._size} bytes")
            channel.send(action in (_REST, _WAKE) or _act(local, action, int(seed), length))
            pace.forget()
