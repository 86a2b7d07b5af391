"""The `kv` of results.json: how long a hand-over takes on the cluster as a whole."""

from dataclasses import dataclass
from typing import Literal

Yardstick = Literal["wire", "control"]
NEAR = 1.1  # up to this multiple of the yardstick's time, a page is large enough


@dataclass(frozen=True, slots=True)
class Setting:
    """Cases with the same one differ only in their length and their page."""

    over_nvlink: bool
    memory: str | None
    in_flight: int


@dataclass(frozen=True, slots=True)
class SlowestPair:
    test: str
    prefill: str | None
    decode: str | None
    hand_over_ms: float
    retest_ms: float | None


@dataclass(frozen=True, slots=True)
class CaseAnswer:
    """Its figures are medians over the tests that have one, and None if none has."""

    case: str
    model: str
    dtype: str
    tokens: int
    page_tokens: int
    setting: Setting
    prefill_tp: int
    decode_tp: int
    target_ms: float | None
    pairs: int
    tests: int  # a pair has one for each group of rails
    unmeasured: int  # tests that failed or were skipped
    on_target: int | None
    hand_over_ms: float | None
    fastest_ms: float | None
    slowest: SlowestPair | None
    tail_ms: float | None
    tail_percentile: int | None  # None where `tail_ms` is of each test's slowest request
    posting_share: float | None
    requests_per_second: float | None
    control_ms: float | None
    control_multiple: float | None
    wire_ms: float | None
    wire_multiple: float | None

    @property
    def measured(self) -> int:
        return self.tests - self.unmeasured

    def multiple(self, of: Yardstick) -> float | None:
        return self.wire_multiple if of == "wire" else self.control_multiple


@dataclass(frozen=True, slots=True)
class PageAdvice:
    """Of one length in several page sizes."""

    tokens: int
    setting: Setting
    against: Yardstick  # the control where no line rate is known
    is_near: bool
    page_tokens: int | None  # the smallest that is near, or else the best; None without figures
    multiple: float | None
    unmeasured: int  # tests, of all its page sizes


@dataclass(frozen=True, slots=True)
class Answer:
    cases: list[CaseAnswer]
    pages: list[PageAdvice]
