"""The traffic of a KV-cache hand-over: which ranks meet, and which pages cross between them."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypedDict

Side = Literal["prefill", "decode"]
SIDES: tuple[Side, Side] = ("prefill", "decode")
# A pool has so many times the pages that are in flight, so that each request finds other ones.
_POOL_FACTOR = 2
# A smaller block measures latency, and would fail any healthy link.
_LEAST_CONTROL_BYTES = 1 << 20
_BYTES_A_DESCRIPTOR = 1500  # in Python, NIXL and UCX together; 1,300 were measured
# Of timed requests, unless their number is given. Between the two, the time decides.
_LEAST_REQUESTS, MOST_REQUESTS, SAMPLING_SECONDS = 5, 100, 3
CONTROLS = _LEAST_WAVES = 3


class Traffic(TypedDict):
    """A case has it among its options, as `kv`."""

    model: str
    dtype: str
    tokens: int
    page_tokens: int
    heads: int  # of keys and values. MLA's latent counts as one, which every rank holds
    head_bytes: int  # of one head in one page of one layer, keys and values together
    pages: list[list[int]]  # groups of layers: how many there are, and the pages of each
    prefill_tp: int
    decode_tp: int
    in_flight: int
    requests: int | None
    target_ms: float | None


class Timings(TypedDict):
    """As rank 0 reports them, in seconds. A wave is the requests that are in flight together."""

    requests: list[float]  # each from its wave's first post to its slowest rank's end
    waves: list[float]
    posting: list[float]  # in each wave, of the rank that spent most
    legs: list[float]  # the median of each, from the start of a wave
    control_legs: list[float]  # the same, for one block of the control


class Leg(NamedTuple):
    """What one decode rank gets from one prefill rank. Each page is one descriptor."""

    prefill: int
    decode: int
    length: int
    prefill_offset: int  # within a page of that side
    decode_offset: int

    def rank(self, side: Side) -> int:
        return self.prefill if side == "prefill" else self.decode

    def offset(self, side: Side) -> int:
        return self.prefill_offset if side == "prefill" else self.decode_offset


def ranks(traffic: Traffic, side: Side) -> int:
    return traffic["prefill_tp"] if side == "prefill" else traffic["decode_tp"]


def side_of(role: str, operation: str) -> Side:
    """The decode side reads, or the prefill side writes."""
    return "decode" if (role == "initiator") == (operation == "READ") else "prefill"


def _heads(traffic: Traffic, side: Side, rank: int) -> range:
    """With more ranks than heads, neighbouring ranks hold copies of one."""
    first = rank * traffic["heads"] // ranks(traffic, side)
    return range(first, first + max(1, traffic["heads"] // ranks(traffic, side)))


def legs(traffic: Traffic) -> list[Leg]:
    """One side's ranks must be a multiple of the other's."""
    found, size = [], traffic["head_bytes"]
    senders, receivers = traffic["prefill_tp"], traffic["decode_tp"]
    for decode in range(receivers):
        wanted, first = _heads(traffic, "decode", decode), decode * senders // receivers
        holders: dict[range, int] = {}
        for prefill in range(first, first + max(1, senders // receivers)):
            holders.setdefault(_heads(traffic, "prefill", prefill), prefill)
        for held, prefill in holders.items():
            start, stop = max(held.start, wanted.start), min(held.stop, wanted.stop)
            offsets = ((start - held.start) * size, (start - wanted.start) * size)
            found.append(Leg(prefill, decode, (stop - start) * size, *offsets))
    return found


def page_count(traffic: Traffic) -> int:
    """Of one request, in all layers."""
    return sum(layers * pages for layers, pages in traffic["pages"])


def page_bytes(traffic: Traffic, side: Side) -> int:
    return len(_heads(traffic, side, 0)) * traffic["head_bytes"]


def bytes_per_rank(traffic: Traffic, side: Side = "decode") -> int:
    return page_count(traffic) * page_bytes(traffic, side)


def total_bytes(traffic: Traffic) -> int:
    """What one request moves between the two nodes."""
    return traffic["decode_tp"] * bytes_per_rank(traffic)


def descriptors(traffic: Traffic) -> int:
    """That fill one decode rank."""
    return page_count(traffic) * len(legs(traffic)) // traffic["decode_tp"]


def layer_slots(traffic: Traffic, pages: int) -> int:
    """The pool's pages in a layer of which a request takes `pages`. The last one stays unused,
    so that no page touches one of the next layer."""
    return _POOL_FACTOR * traffic["in_flight"] * pages + 1


def slot_count(traffic: Traffic) -> int:
    return sum(layers * layer_slots(traffic, pages) for layers, pages in traffic["pages"])


def least_waves(traffic: Traffic) -> int:
    given = traffic["requests"]
    waves = -(-(given or _LEAST_REQUESTS) // traffic["in_flight"])
    return waves if given else max(waves, _LEAST_WAVES)


def control_bytes(traffic: Traffic) -> int:
    """Of each leg's contiguous transfer."""
    return max(page_count(traffic) * legs(traffic)[0].length, _LEAST_CONTROL_BYTES)


def bookkeeping_bytes(traffic: Traffic) -> int:
    """The host memory that the descriptors in flight take, in all ranks of one side."""
    return _BYTES_A_DESCRIPTOR * traffic["in_flight"] * page_count(traffic) * len(legs(traffic))


def pool_bytes(traffic: Traffic, side: Side) -> int:
    page = page_bytes(traffic, side)
    parts = page // legs(traffic)[0].length
    return max(slot_count(traffic) * page, parts * control_bytes(traffic))


def largest_pool_bytes(traffic: Traffic) -> int:
    return max(pool_bytes(traffic, side) for side in SIDES)
