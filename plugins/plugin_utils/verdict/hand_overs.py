"""What the verdict adds for KV-cache hand-overs: their retests, and the target."""

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from ..model.hand_over import HandOver
from ..model.results import Finding, Results, TestResult
from .kv_answers import measured


def take_retests(results: Results) -> None:
    """A share may be the control's, and then says nothing of the pages."""
    retests: dict[object, list[TestResult]] = defaultdict(list)
    for test in filter(measured, results.retests):
        retests[test.case, test.rail, *test.nodes].append(test)
    for test in results.tests:
        own = retests.get((test.case, test.rail, *test.nodes))
        if own and test.kv and test.speed:
            test.kv.retest_ms = median(t.kv.hand_over_ms or 0 for t in own if t.kv)
            test.speed.retest_gb_s = median(t.speed.gb_s for t in own if t.speed)


def _excess(figures: HandOver) -> float:
    return (figures.settled_ms or 0) / figures.target_ms if figures.target_ms else 0


def _remedy(figures: HandOver) -> str:
    assert figures.target_ms and figures.control_ms
    if figures.control_ms > figures.target_ms:
        return (
            f"even in one piece these bytes take {figures.control_ms:.4g} ms, so it needs faster "
            "links, more ranks with links of their own, or a cache in fp8"
        )
    in_flight = "fewer requests in flight, or " if figures.in_flight > 1 else ""
    return (
        f"in one piece these bytes take {figures.control_ms:.4g} ms, "
        f"so try {in_flight}a larger nixlops_kv_page_tokens"
    )


def judge(results: Results) -> Iterator[Finding]:
    """A missed target fails the test, and blames no node: those that are slow have been named."""
    missed = []
    for test in results.tests:
        if (figures := measured(test)) and _excess(figures) > 1:
            missed += [figures] if test.passed else []
            test.status = "slow"
            test.reasons.append(
                f"a hand-over takes {figures.settled_ms:.4g} ms, "
                f"and the target is {figures.target_ms:g} ms"
            )
    if worst := max(missed, key=_excess, default=None):
        message = (
            f"{len(missed)} of {len(results.tests)} hand-over test(s) miss the target, and no "
            f"fault explains it: {worst.tokens:,} tokens take {worst.settled_ms:.4g} ms from "
            f"{worst.prefill} to {worst.decode}, and the target is {worst.target_ms:g} ms"
        )
        yield Finding("target", [], message, _remedy(worst))
