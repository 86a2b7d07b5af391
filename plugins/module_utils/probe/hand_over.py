"""A test of KV-cache hand-overs. Rank 0 leads all ranks of both nodes in step, and reports."""

from __future__ import annotations

import contextlib
import itertools
import math
import secrets
import time
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any, NamedTuple

from ..contract import kv
from ..contract.kv import Timings, Traffic
from ..contract.signatures import CONSISTENCY_FAILED
from ..errors import NixlopsError
from .channel import Channel
from .kv_rank import KvRank
from .transfer import say

_ORDERS = (
    *("open", "connect", "prepare", "prepare_control", "await_transfers", "run", "rest"),
    *("check", "check_control", "disconnect", "close"),
)
_START_SECONDS = 0.002  # for all ranks to wake up
# The control repeats its block for so long, or a late rank or a link's burst would show in it.
_CONTROL_SECONDS, _MOST_REPEATS = 0.2, 4096


def follow(rank: KvRank, channel: Channel) -> None:
    order = None
    while order != "close":
        order, *arguments = channel.receive(rank.progress if order == "await_transfers" else None)
        if order not in _ORDERS:
            raise NixlopsError(f"the leader gave the unknown order {order!r}")
        channel.send(getattr(rank, order)(*arguments))


class _Wave(NamedTuple):
    """The requests that were in flight together, in seconds."""

    seconds: float
    requests: list[float]  # each from the wave's first post to its slowest rank's end
    posting: float  # of the rank that spent most
    legs: dict[kv.Leg, float]


class Leader:
    def __init__(
        self, own: KvRank, channels: Sequence[Channel], options: Mapping[str, Any]
    ) -> None:
        self._own, self._options = own, options
        self._traffic: Traffic = options["kv"]
        self._channels = dict(enumerate(channels, start=1))
        count = options["num_initiator_dev"]
        self._initiators, self._targets = range(count), range(count, len(channels) + 1)
        self._side = kv.side_of("initiator", options["op_type"])
        self._decoders = self._initiators if self._side == "decode" else self._targets

    def _order(self, ranks: Sequence[int], order: str, *arguments: Any) -> list[Any]:
        others = [self._channels[rank] for rank in ranks if rank]
        for channel in others:
            channel.send([order, *arguments])
        own = [getattr(self._own, order)(*arguments)] if 0 in ranks else []
        return own + [channel.receive() for channel in others]

    @contextlib.contextmanager
    def _targets_polling(self) -> Iterator[None]:
        """At other times they leave their cores to the ranks that prepare or check."""
        self._order(self._targets, "await_transfers")
        yield
        self._order(self._targets, "rest")

    def _meet(self) -> None:
        opened = self._order([0, *self._channels], "open", secrets.randbits(62) + 1)
        self._channels = {
            pool["rank"]: own for pool, own in zip(opened[1:], self._channels.values())
        }
        pools = {pool["rank"]: pool for pool in opened}
        with self._targets_polling():
            self._order(self._initiators, "connect", [pools[rank] for rank in self._targets])

    def _wave(self, descriptors: int) -> _Wave:
        with self._targets_polling():
            reports = self._order(self._initiators, "run", time.monotonic() + _START_SECONDS)
        if counts := {count for own in reports for count in own["descriptors"]} - {descriptors}:
            raise NixlopsError(f"NIXL moved {min(counts)} descriptors, not {descriptors}")
        by_leg = {}
        for place, own in enumerate(reports):
            legs = [leg for leg in kv.legs(self._traffic) if leg.rank(self._side) == place]
            by_leg.update({leg: own["times"][n :: len(legs)] for n, leg in enumerate(legs)})
        start = min(times[0][0] for times in by_leg.values())
        ends = {leg: max(end for *_, end in times) - start for leg, times in by_leg.items()}
        requests = [max(end for *_, end in legs) - start for legs in zip(*by_leg.values())]
        posting = max(sum(back - posted for posted, back, _ in own["times"]) for own in reports)
        return _Wave(max(ends.values()), requests, posting, ends)

    def _check(self, order: str, *arguments: Any) -> None:
        if self._options["check_consistency"]:
            for fault in filter(None, self._order(self._decoders, order, *arguments)):
                raise NixlopsError(f"{CONSISTENCY_FAILED} in {fault}")

    def _paged(self) -> _Wave:
        seed = secrets.randbits(62)
        self._order(self._initiators, "prepare", seed)
        wave = self._wave(kv.page_count(self._traffic))
        self._check("check", seed)
        return wave

    def _control(self, repeats: int) -> _Wave:
        self._order(self._initiators, "prepare_control", repeats)
        return self._wave(repeats)

    def _sample(self) -> list[_Wave]:
        given, in_flight = self._traffic["requests"], self._traffic["in_flight"]
        least, most = kv.least_waves(self._traffic), (given or kv.MOST_REQUESTS) / in_flight
        waves, due = [], time.monotonic() + kv.SAMPLING_SECONDS
        for count in itertools.count(1):
            waves.append(self._paged())
            if count >= least and (count >= most or time.monotonic() > due):
                break
        return waves

    def lead(self) -> None:
        self._meet()
        self._paged()  # connects
        waves = self._sample()
        repeats = min(math.ceil(_CONTROL_SECONDS / self._control(1).seconds), _MOST_REPEATS)
        controls = [self._control(repeats) for _ in range(kv.CONTROLS)]
        self._check("check_control")
        with self._targets_polling():
            self._order(self._initiators, "disconnect")
        self._order([*self._initiators, *self._targets], "close")
        self._report(waves, controls, repeats)

    def _report(self, waves: Sequence[_Wave], controls: Sequence[_Wave], repeats: int) -> None:
        legs = kv.legs(self._traffic)
        timings = Timings(
            requests=[round(seconds, 9) for wave in waves for seconds in wave.requests],
            waves=[round(wave.seconds, 9) for wave in waves],
            posting=[round(wave.posting, 9) for wave in waves],
            legs=[median(wave.legs[leg] for wave in waves) for leg in legs],
            control_legs=[median(wave.legs[leg] for wave in controls) / repeats for leg in legs],
        )
        say("kv", **timings)
        seconds = median(wave.seconds for wave in controls) / repeats
        block = self._options["max_block_size"]
        rate = {"bandwidth_gb_s": block / seconds / 1e9, "avg_latency_us": seconds * 1e6}
        say("row", block_size=block, batch_size=1, **rate)
