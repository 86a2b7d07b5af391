"""From completed and failed tests to the verdict, for run folders and loose logs alike."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from ..plan.values import show_size
from ..results.model import Finding, Results
from ..run_folder import Baseline
from . import culprits, diagnosis, speed
from .baseline import Earlier
from .inquiry import Inquiry, Layer
from .speed import References

NO_RATE = "No line rate is known: a pass means that the transfers completed, at whatever speed."
_ONLY_RELATIVE = (
    "No line rate is known{}, so links that were always equally slow would pass; "
    "set nixlops_expected_gb_s."
)


@dataclass(frozen=True)
class Brief:
    """What the judge needs beside the tests."""

    references: References
    baseline: Baseline | None = None
    can_retest: bool = False
    left_out: Collection[str] = ()  # nodes that have a finding already
    able: Callable[[Layer], Sequence[str]] = lambda _: ()  # the nodes that can run a retest
    judges_speed: bool = True


def _coverage(results: Results, brief: Brief) -> Iterator[str]:
    criteria = brief.references.criteria
    speeds = [test.speed for test in results.tests if test.speed]
    judged = [figure for figure in speeds if figure.share is not None]
    if not judged:
        has_rate = brief.references.given or any(
            t.route and t.route.capacity_gb_s for t in results.tests
        )
        small = f"Speed is not judged: no test has a result at blocks of {criteria.wanted_block}."
        yield small if has_rate and not speeds else NO_RATE
        return
    used = Counter(name for f in judged for name in speed.NAMES if getattr(f, f"{name}_gb_s"))
    rates = sorted({figure.expected_gb_s for figure in judged if figure.expected_gb_s})
    names = dict(speed.NAMES)
    if rates:
        source = "as given" if brief.references.given else "from the ports that carried the data"
        span = " to ".join(f"{rate:.4g}" for rate in sorted({rates[0], rates[-1]}))
        names["expected"] += f" ({span} GB/s, {source})"
    blocks = ", ".join(map(show_size, sorted({figure.block_size for figure in judged})))
    yield (
        f"Speed is judged at blocks of {blocks} against "
        f"{' and '.join(names[name] for name in names if used[name])}: "
        f"pass from {criteria.pass_percent:g}%, slow under {criteria.slow_percent:g}%."
    )
    if unjudged := sum(test.passed for test in results.tests if not test.speed):
        yield f"{unjudged} test(s) lack blocks of {criteria.wanted_block}: speed not judged."
    if lacking := len(speeds) - used["expected"]:
        yield _ONLY_RELATIVE.format(f" for {lacking} test(s)" if rates else "")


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
    tests = (results.tests, results.retests)
    return Inquiry(
        *tests, references.criteria, brief.can_retest, brief.left_out, brief.able
    ), earlier


def judge(results: Results, brief: Brief) -> None:
    """Complete the results. Their status can only get worse."""
    criteria = brief.references.criteria
    inquiry, earlier = inquire(results, brief)
    inquiry.settle()
    for test in results.tests:
        if speed.looks_staged(test):
            test.doubt("posting takes most of the time, as with copies through host memory")
            diagnosis.read_reasons(test)
    named = culprits.findings(inquiry, retested=brief.can_retest)
    of_working_nodes = (t for t in results.tests if not any(n in brief.left_out for n in t.nodes))
    results.findings += [*named, *diagnosis.findings(of_working_nodes)]
    results.bad_nodes += [n for f in named if f.kind in ("node", "rail") for n in f.nodes]
    results.criteria = asdict(criteria)
    results.comparison = earlier.comparison(results.tests, criteria) if earlier else None
    if results.tests and brief.judges_speed:
        results.coverage += _coverage(results, brief)
    if results.status == "pass" and (named or any(test.failed for test in results.tests)):
        results.status = "fail"
    is_asked = brief.references.given or brief.baseline
    if results.passed and is_asked and not any(t.speed and t.speed.share for t in results.tests):
        results.status = "error"
        message = f"a speed is expected, but no network test has blocks of {criteria.wanted_block}"
        step = "measure larger blocks, or set nixlops_judge_block_size"
        results.findings.append(Finding("inconclusive", [], message, step))
