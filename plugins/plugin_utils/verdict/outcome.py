"""The one place that decides whether results pass.

A pass needs evidence: all that was to be tested was tested, on the expected path, and reached a
known reference. What could not be judged is an error.
"""

from collections.abc import Iterator, Sequence
from statistics import median

from ..model.results import Finding, Results, RunStatus, TestResult
from ..model.text import show_size
from .speed import References

NO_TEST = "no test was executed"


def has_reference(test: TestResult) -> bool:
    """The fleet's median is none: it is slow too if all links are."""
    target = test.kv and test.kv.target_ms
    return bool(test.speed and (test.speed.expected_gb_s or test.speed.baseline_gb_s or target))


def _figures(tests: Sequence[TestResult]) -> str:
    speeds = [test.speed for test in tests if test.speed]
    if not speeds:
        return f"{len(tests)} test(s)"
    read = sorted(speed.gb_s for speed in speeds)
    return (
        f"{len(tests)} test(s), which read {read[0]:.4g} to {read[-1]:.4g} GB/s "
        f"(median {median(read):.4g}) at {show_size(max(speed.block_size for speed in speeds))}"
    )


def _unjudged(
    results: Results, references: References, has_baseline: bool, is_run: bool
) -> Iterator[tuple[str, str]]:
    """What lacks evidence, and how to supply it."""
    criteria, passed = references.criteria, [test for test in results.tests if test.passed]
    if not criteria.judge_speed:
        return
    if unproven := [test for test in passed if test.path_is_unproven]:
        yield (
            f"RDMA is expected, but nothing shows the path of {_figures(unproven)}",
            "if the path needs no proof, set nixlops_expect_rdma=false and nixlops_expected_gb_s",
        )
        return
    lacks_reference = (references.given or has_baseline) and not any(map(has_reference, passed))
    lacks_block = criteria.judge_block_size and not any(test.speed for test in passed)
    between = [test for test in passed if is_run and references.crosses_machines(test)]
    if lacking := [test for test in between if test.speed and not has_reference(test)]:
        yield (
            f"no line rate or baseline is known for {_figures(lacking)}",
            "set nixlops_expected_gb_s (50 for 400 Gbit/s), or give it to `nixlops analyze` as "
            "--expected-gb-s; nixlops_judge_speed=false asks only that transfers complete",
        )
    elif lacks_reference or lacks_block:
        yield (
            f"a speed is expected, but no network test has blocks of {criteria.wanted_block}",
            "measure larger blocks, or set nixlops_judge_block_size",
        )


def decide(
    results: Results,
    gaps: Sequence[Finding],
    references: References | None,
    has_baseline: bool,
    is_run: bool,
) -> RunStatus:
    """`gaps` say why tests are missing through no node's fault. They join the findings.

    Without `references`, the tests have no speed to judge.
    """
    is_faultless = not any(test.failed for test in results.tests) and all(
        finding.kind == "diagnosis" for finding in results.findings
    )
    if not gaps and not any(test.was_executed for test in results.tests):
        gaps = [Finding("inconclusive", [], NO_TEST)]
    if not gaps and is_faultless and references:
        gaps = [
            Finding("inconclusive", [], f"not judged: {message}", step)
            for message, step in _unjudged(results, references, has_baseline, is_run)
        ]
    # A way on comes first; a bare consequence, such as that no test ran, comes last.
    ahead = [gap for gap in gaps if gap.next_step]
    results.findings = [*ahead, *results.findings, *(gap for gap in gaps if not gap.next_step)]
    if results.bad_nodes:
        return "fail"
    if gaps:
        return "error"
    return "pass" if is_faultless else "fail"
