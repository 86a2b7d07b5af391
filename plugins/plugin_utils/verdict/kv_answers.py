"""Sum up the hand-overs of all pairs, and find the smallest page that is large enough."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from statistics import median

from ..model.hand_over import HandOver
from ..model.kv_answer import NEAR, Answer, CaseAnswer, PageAdvice, Setting, SlowestPair, Yardstick
from ..model.nvlink import is_over_nvlink
from ..model.results import TestResult


def measured(test: TestResult) -> HandOver | None:
    """A test that failed only afterwards, as on a wrong path, has figures that must not count."""
    counts = test.passed or test.status == "slow"
    return test.kv if counts and test.kv and test.kv.hand_over_ms else None


def _median(figures: Iterable[float | None]) -> float | None:
    known = [figure for figure in figures if figure is not None]
    return round(median(known), 6) if known else None


def control_multiple(test: TestResult) -> float | None:
    """As `wire_multiple`, it is of the requests in flight together."""
    speed = test.speed if measured(test) else None
    return speed.control_gb_s / speed.gb_s if speed and speed.control_gb_s else None


def _tail(figures: Sequence[HandOver]) -> tuple[float | None, int | None]:
    """Percentiles that differ have no median, so then it is that of the slowest requests."""
    percentiles = {kv.tail_percentile for kv in figures}
    if len(percentiles) == 1 and None not in percentiles:
        return _median(kv.tail_ms for kv in figures), percentiles.pop()
    return _median(kv.slowest_ms for kv in figures), None


def _of_case(tests: Sequence[TestResult]) -> CaseAnswer:
    first, planned = tests[0], tests[0].kv
    assert planned is not None
    figures = {test.id: kv for test in tests if (kv := measured(test))}
    own, target = list(figures.values()), planned.target_ms
    pairs = [
        SlowestPair(test, kv.prefill, kv.decode, kv.hand_over_ms or 0, kv.retest_ms)
        for test, kv in figures.items()
    ]
    tail_ms, tail_percentile = _tail(own)
    return CaseAnswer(
        case=first.case,
        model=planned.model,
        dtype=planned.dtype,
        tokens=planned.tokens,
        page_tokens=planned.page_tokens,
        setting=Setting(is_over_nvlink(first.case), first.initiator_seg_type, planned.in_flight),
        prefill_tp=planned.prefill_tp,
        decode_tp=planned.decode_tp,
        target_ms=target,
        pairs=len({test.flow for test in tests}),
        tests=len(tests),
        unmeasured=len(tests) - len(own),
        on_target=sum((kv.settled_ms or 0) <= target for kv in own) if target else None,
        hand_over_ms=_median(kv.hand_over_ms for kv in own),
        fastest_ms=min((pair.hand_over_ms for pair in pairs), default=None),
        slowest=max(pairs, key=lambda pair: pair.hand_over_ms, default=None),
        tail_ms=tail_ms,
        tail_percentile=tail_percentile,
        posting_share=_median(kv.posting_share for kv in own),
        requests_per_second=_median(kv.requests_per_second for kv in own),
        control_ms=_median(kv.control_ms for kv in own),
        control_multiple=_median(map(control_multiple, tests)),
        wire_ms=_median(kv.wire_ms for kv in own),
        wire_multiple=_median(kv.wire_multiple for kv in own),
    )


def _advice(cases: Sequence[CaseAnswer]) -> PageAdvice:
    has_rate = all(case.wire_multiple for case in cases if case.measured)
    against: Yardstick = "wire" if has_rate else "control"
    multiples = {case.page_tokens: times for case in cases if (times := case.multiple(against))}
    near = [page for page, times in multiples.items() if times <= NEAR]
    page = min(near) if near else min(multiples, key=multiples.__getitem__, default=None)
    multiple = multiples[page] if page else None
    unmeasured = sum(case.unmeasured for case in cases)
    tokens, setting = cases[0].tokens, cases[0].setting
    return PageAdvice(tokens, setting, against, bool(near), page, multiple, unmeasured)


def _pages(cases: Iterable[CaseAnswer]) -> Iterator[PageAdvice]:
    alike: dict[tuple[Setting, int], list[CaseAnswer]] = defaultdict(list)
    for case in cases:
        alike[case.setting, case.tokens].append(case)
    return (_advice(own) for own in alike.values() if len({c.page_tokens for c in own}) > 1)


def answer(tests: Iterable[TestResult]) -> Answer | None:
    """Of tests whose statuses are settled. None if none is a hand-over."""
    by_case: dict[str, list[TestResult]] = defaultdict(list)
    for test in tests:
        if test.kv:
            by_case[test.case].append(test)
    cases = list(map(_of_case, by_case.values()))
    return Answer(cases, list(_pages(cases))) if cases else None
