"""From completed and failed tests to the verdict, for run folders and loose logs alike."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace

from ..model.nvlink import is_over_nvlink
from ..model.records import Baseline
from ..model.results import Finding, Results
from ..model.text import show_size
from ..results import diagnosis
from . import (
    counters,
    drain,
    hand_overs,
    kv_answers,
    load,
    outcome,
    patterns,
    recheck,
    shared,
    speed,
)
from .baseline import Earlier
from .culprits import Culprits
from .inquiry import Inquiry, Site
from .speed import References

_NO_RATE = "No line rate is known{}; nixlops_expected_gb_s gives one."


@dataclass(frozen=True)
class Brief:
    """What the judge needs beside the tests."""

    references: References
    baseline: Baseline | None = None
    can_retest: bool = False
    left_out: Collection[str] = ()  # nodes that have a finding already
    site: Site = field(default_factory=Site)
    has_speeds: bool = True
    suspicions: Sequence[drain.Suspicion] = ()  # of the nodes that are left out
    gaps: Sequence[Finding] = ()  # why tests are missing through no node's fault
    is_run: bool = True  # not loose logs
    recheck_proviso: str = ""  # what it takes to test a drained node


def _coverage(results: Results, brief: Brief) -> Iterator[str]:
    criteria = brief.references.criteria
    if not criteria.judge_speed:
        yield "Speed is not judged: nixlops_judge_speed is false."
        return
    speeds = [test.speed for test in results.tests if test.speed]
    judged = [figure for figure in speeds if figure.share is not None]
    if not judged:
        has_rate = brief.references.given or any(
            t.route and t.route.capacity_gb_s for t in results.tests
        )
        small = f"Speed is not judged: no test has a result at blocks of {criteria.wanted_block}."
        yield small if has_rate and not speeds else _NO_RATE.format("")
        return
    used = Counter(name for f in judged for name in speed.NAMES if getattr(f, f"{name}_gb_s"))
    by_nics = (t.speed for t in results.tests if t.speed and not is_over_nvlink(t.case))
    rates = sorted({figure.expected_gb_s for figure in by_nics if figure.expected_gb_s})
    if twins := [t.speed for t in results.tests if t.speed and is_over_nvlink(t.case)]:
        rate = max(figure.expected_gb_s or 0 for figure in twins)
        yield f"{len(twins)} test(s) over NVLink have their own expected rate, {rate:.4g} GB/s."
    names = dict(speed.NAMES)
    if rates:
        source = (
            "as given" if brief.references.given else "from the ports and PCIe links that were used"
        )
        span = " to ".join(f"{rate:.4g}" for rate in sorted({rates[0], rates[-1]}))
        names["expected"] += f" ({span} GB/s, {source})"
    blocks = ", ".join(map(show_size, sorted({figure.block_size for figure in judged})))
    what = f"at blocks of {blocks}"
    if any(figure.control_gb_s for figure in judged):
        what = "for all ranks together"
        names["expected"] = names["expected"].replace("rate", "rate of the contiguous control", 1)
    yield (
        f"Speed is judged {what} against "
        f"{' and '.join(names[name] for name in names if used[name])}: "
        f"pass from {criteria.pass_percent:g}%, slow under {criteria.slow_percent:g}%."
    )
    if unjudged := sum(test.passed for test in results.tests if not test.speed):
        yield f"{unjudged} test(s) lack blocks of {criteria.wanted_block}: speed not judged."
    if lacking := len(speeds) - used["expected"]:
        yield _NO_RATE.format(f" for {lacking} test(s)" if rates else "")


def inquire(results: Results, brief: Brief) -> tuple[Inquiry, Earlier | None]:
    references = brief.references
    earlier = Earlier(brief.baseline, results) if brief.baseline and results.cases else None
    for test in (*results.tests, *results.retests):
        speed.measure(test, references)
        if test.reasons:
            diagnosis.read_reasons(test)
    speed.compare(
        results.tests,
        results.retests,
        replace(references, baseline=earlier.figure if earlier else None),
    )
    inquiry = Inquiry(results, references.criteria, brief.can_retest, brief.left_out, brief.site)
    return inquiry, earlier


def judge(results: Results, brief: Brief) -> None:
    """Complete the results: their findings, the nodes to drain and their status."""
    criteria = brief.references.criteria
    inquiry, earlier = inquire(results, brief)
    inquiry.settle()
    hand_overs.take_retests(results)
    for test in results.tests:
        if speed.looks_staged(test):
            test.doubt("posting takes most of the time, as with copies through host memory")
            diagnosis.read_reasons(test)
    results.criteria = asdict(criteria)
    results.comparison = earlier.comparison(results.tests, criteria) if earlier else None
    culprits = Culprits(inquiry, retested=brief.can_retest)
    size = len({node for test in results.tests if test.was_executed for node in test.nodes})
    named = list(culprits.nodes(results, size))
    flapping, of_ports = counters.judge(results)
    of_nodes, results.bad_nodes = drain.decide([*brief.suspicions, *named, *flapping])
    results.findings += [*culprits.cluster(), *shared.switches(inquiry, results, brief.can_retest)]
    results.findings += [*of_ports, *of_nodes, *shared.hosts(inquiry, size), *culprits.others()]
    not_judged = load.judge(results, brief.references, inquiry.crowding, bool(brief.gaps))
    unexplained = [test for test in inquiry.unexplained_tests() if not counters.is_named(test)]
    results.findings += patterns.intermittent(unexplained, results, criteria, inquiry.crowding)
    if results.comparison:
        results.findings += patterns.drops(unexplained, results.comparison, criteria)
    results.findings += hand_overs.judge(results)
    of_working_nodes = (t for t in results.tests if not any(n in brief.left_out for n in t.nodes))
    results.findings += diagnosis.findings(of_working_nodes)
    if brief.has_speeds:
        measured = [test for test in results.tests if test.speed]
        lacking = (test for test in measured if not outcome.has_reference(test))
        results.speed_is_judged = any(map(outcome.has_reference, measured)) and not any(
            map(brief.references.crosses_machines, lacking)
        )
        results.coverage += _coverage(results, brief) if results.tests else ()
        results.coverage += [*shared.coverage(results), *load.coverage(results, criteria)]
    references = brief.references if brief.has_speeds else None
    gaps = [*brief.gaps, *not_judged]
    results.kv = kv_answers.answer(results.tests)
    results.status = outcome.decide(results, gaps, references, bool(earlier), brief.is_run)
    recheck.advise(results, brief.is_run, brief.recheck_proviso)
