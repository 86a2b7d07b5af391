"""One rank of a KV-cache hand-over. It does what vLLM's connector does, on its leader's orders."""

from __future__ import annotations

import base64
import os
import time
from collections.abc import Mapping, Sequence
from typing import Any

from ..contract import kv
from ..contract.kv import Leg, Side, Traffic
from ..errors import NixlopsError
from . import memory, pool
from .cuda import Cuda
from .pace import Pace
from .pattern import Span
from .transfer import NOTIFICATION, progress

_BURST = range(64)  # polls between two pauses. Pages take many more of them than one block
_LOCAL = "NIXL_INIT_AGENT"


class KvRank:
    def __init__(
        self, agent: Any, options: Mapping[str, Any], cuda: Cuda | None, rank: int
    ) -> None:
        self._agent, self._options, self._cuda = agent, options, cuda
        self._traffic: Traffic = options["kv"]
        initiators = options["num_initiator_dev"]
        self._role = "initiator" if rank < initiators else "target"
        self._number = rank
        self._side: Side = kv.side_of(self._role, options["op_type"])
        self._other: Side = "decode" if self._side == "prefill" else "prefill"
        self._place = rank if rank < initiators else rank - initiators
        self._legs = [leg for leg in kv.legs(self._traffic) if leg.rank(self._side) == self._place]
        self._pace = Pace(kv.bytes_per_rank(self._traffic, self._side))
        self._peers: dict[Leg, Mapping[str, Any]] = {}
        self._lists: dict[Leg, tuple[Any, Any]] = {}
        self._handles: list[Any] = []  # request after request, and in each leg after leg
        self._seed = 0

    def open(self, seed: int) -> dict[str, Any]:
        """Filling the decode side too maps its pages before anything is timed."""
        size, kind = (
            kv.pool_bytes(self._traffic, self._side),
            self._options[f"{self._role}_seg_type"],
        )
        self._pool = memory.allocate(kind, size, self._cuda, self._options["enable_vmm"])
        self._seed = seed
        self._pool.fill(seed + self._place if self._side == "prefill" else seed - 1, size)
        region = [(self._pool.address, size, self._pool.device, "")]
        self._registration = self._agent.register_memory(region, kind)
        metadata = self._agent.get_agent_metadata() if self._role == "target" else b""
        self._where = {"kind": kind, "address": self._pool.address, "device": self._pool.device}
        return {
            "rank": self._number,
            "metadata": base64.b64encode(metadata).decode(),
            **self._where,
        }

    def _descriptors(self, where: Mapping[str, Any], starts: Sequence[int], size: int) -> Any:
        address, device = where["address"], where["device"]
        blocks = [(address + start, size, device) for start in starts]
        return self._agent.get_xfer_descs(blocks, where["kind"])

    def connect(self, targets: Sequence[Mapping[str, Any]]) -> None:
        """Prepare a descriptor for every page of both pools, once."""
        for leg in self._legs:
            target = targets[leg.rank(self._other)]
            name = self._agent.add_remote_agent(base64.b64decode(target["metadata"]))
            name = name.decode() if isinstance(name, bytes) else name
            self._peers[leg] = {**target, "name": name}
            near, far = (
                self._descriptors(where, pool.offsets(self._traffic, leg, side), leg.length)
                for where, side in ((self._where, self._side), (target, self._other))
            )
            prepare = self._agent.prep_xfer_dlist
            self._lists[leg] = prepare(_LOCAL, near), prepare(name, far)

    def prepare(self, seed: int) -> None:
        chosen = (pool.choose(self._traffic, side, seed) for side in (self._side, self._other))
        self._handles = [
            self._agent.make_prepped_xfer(
                self._options["op_type"], near, own_slots, far, other_slots, NOTIFICATION
            )
            for own_slots, other_slots in zip(*chosen)
            for near, far in self._lists.values()
        ]

    def prepare_control(self, repeats: int) -> None:
        size = kv.control_bytes(self._traffic)
        self._handles = []
        for leg, target in self._peers.items():
            near, far = (
                self._descriptors(
                    where, [pool.control_offset(self._traffic, leg, side)] * repeats, size
                )
                for where, side in ((self._where, self._side), (target, self._other))
            )
            arguments = (self._options["op_type"], near, far, target["name"], NOTIFICATION)
            self._handles.append(self._agent.initialize_xfer(*arguments))

    def _complete(self) -> list[list[float]]:
        """Each transfer's post, the return of that call, and its end."""
        clock, check = time.monotonic, self._agent.check_xfer_state
        times: list[list[float]] = []
        pending: dict[Any, list[float]] = {}

        def note(handle: Any, state: str) -> None:
            if state != "DONE":
                raise NixlopsError(f"the transfer ended in state {state}")
            pending.pop(handle).append(clock())

        def poll() -> None:
            for handle in [*pending]:
                if (state := check(handle)) != "PROC":
                    note(handle, state)

        for handle in self._handles:
            poll()
            posted = clock()
            state = self._agent.transfer(handle)
            times.append(pending.setdefault(handle, [posted, clock()]))
            if state != "PROC":
                note(handle, state)
        while pending:
            oldest = next(iter(pending))
            for _ in _BURST:
                if (state := check(oldest)) != "PROC":
                    note(oldest, state)
                    break
            else:
                poll()
                if pending:
                    self._pace.pause()
        return times

    def run(self, start: float) -> dict[str, Any]:
        """The initiators share a node, and so a clock."""
        while time.monotonic() < start:
            os.sched_yield()
        self._pace.forget()
        times = self._complete()
        counts = [self._agent.get_xfer_telemetry(handle).descCount for handle in self._handles]
        for handle in self._handles:
            self._agent.release_xfer_handle(handle)
        return {"times": times, "descriptors": counts}

    def await_transfers(self) -> None:
        self._pace.forget()

    def rest(self) -> None:
        """After this order, as after any other, a target stops polling."""

    def progress(self) -> None:
        progress(self._agent, self._pace)

    def check(self, seed: int) -> str | None:
        """The first page that is not what its prefill rank holds."""
        chosen = [pool.choose(self._traffic, side, seed) for side in kv.SIDES]
        for leg in self._legs:
            there, here = (pool.offsets(self._traffic, leg, side) for side in kv.SIDES)
            for sources, slots in zip(*chosen):
                pages = (Span(here[to], leg.length, there[of]) for of, to in zip(sources, slots))
                if (number := self._pool.first_wrong(self._seed + leg.prefill, pages)) is not None:
                    return f"page {number + 1} of {len(slots)}, {_way(leg)}"
        return None

    def check_control(self) -> str | None:
        for leg in self._legs:
            there, here = (pool.control_offset(self._traffic, leg, side) for side in kv.SIDES)
            control = Span(here, kv.control_bytes(self._traffic), there)
            if self._pool.first_wrong(self._seed + leg.prefill, [control]) is not None:
                return f"the contiguous control, {_way(leg)}"
        return None

    def disconnect(self) -> None:
        for lists in self._lists.values():
            for prepared in lists:
                self._agent.release_dlist_handle(prepared)
        for peer in self._peers.values():
            self._agent.remove_remote_agent(peer["name"])

    def close(self) -> None:
        self._agent.deregister_memory(self._registration)
        self._pool.close()


def _way(leg: Leg) -> str:
    return f"from prefill rank {leg.prefill} to decode rank {leg.decode}"
