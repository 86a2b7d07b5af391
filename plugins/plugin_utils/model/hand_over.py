"""The `kv` of a test in results.json."""

from dataclasses import dataclass, field


@dataclass(frozen=True, slots=True)
class Leg:
    """What one decode rank gets from one prefill rank. Its times are medians."""

    prefill_rank: int
    decode_rank: int
    prefill_rail: int | None
    decode_rail: int | None
    prefill_device: str | None
    decode_device: str | None
    hand_over_ms: float
    control_ms: float


@dataclass(slots=True)
class HandOver:
    """Its figures are None where the test has measured nothing."""

    model: str
    dtype: str
    tokens: int
    page_tokens: int
    in_flight: int
    prefill: str | None
    decode: str | None
    prefill_tp: int
    decode_tp: int
    bytes_per_rank: int  # of a decode rank, as `descriptors` is
    total_bytes: int
    descriptors: int
    descriptor_bytes: int
    target_ms: float | None
    requests: int = 0  # that were timed
    hand_over_ms: float | None = None  # the median, from the first post to the slowest rank's end
    tail_ms: float | None = None
    tail_percentile: int | None = None  # the highest of 90, 95 and 99 that the requests support
    slowest_ms: float | None = None
    posting_share: float | None = None
    requests_per_second: float | None = None
    control_ms: float | None = None  # of the same bytes in one piece
    links: float = 1  # how many times one link's rate the ranks have together
    wire_ms: float | None = None  # of one request at the expected rate
    wire_multiple: float | None = None  # of requests in flight together: their time, of theirs
    retest_ms: float | None = None  # the median with nothing else running
    legs: list[Leg] = field(default_factory=list)

    @property
    def settled_ms(self) -> float | None:
        """What the target is held against."""
        return self.retest_ms or self.hand_over_ms
