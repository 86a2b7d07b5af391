"""The comparison with a baseline, as a heading, a table and a list of changes."""

from dataclasses import dataclass
from statistics import median

from ..model.results import Comparison, Results
from ..model.text import listed

HEADER = ("test", "GB/s before", "after", "drop", "changed")


@dataclass(frozen=True)
class Shown:
    heading: str
    rows: list[tuple[str, ...]]  # the median of all tests, and the worst of them
    changes: list[str]


def _median_rows(results: Results, comparison: Comparison) -> list[tuple[str, ...]]:
    speeds = [test.speed for test in results.tests if test.speed and test.speed.baseline_gb_s]
    if not speeds or comparison.median_drop_percent is None:
        return []
    before = median(speed.baseline_gb_s or 0 for speed in speeds)
    after = median(speed.retest_gb_s or speed.gb_s for speed in speeds)
    figures = (f"{before:.4g}", f"{after:.4g}", f"{comparison.median_drop_percent:g}%")
    return [(f"median of all {len(speeds)}", *figures, "")]


def shown(results: Results, limit: int) -> Shown:
    comparison = results.comparison
    assert comparison is not None
    drops, least = comparison.drops, results.criteria["drop_percent"]
    heading = f"{len(drops)} test(s) dropped by {least:g}% or more since {comparison.baseline}."
    if (typical := comparison.median_drop_percent) is not None:
        heading += f" The median {'dropped' if typical >= 0 else 'rose'} by {abs(typical):g}%."
    if drops and any(test.speed and test.speed.retest_gb_s for test in results.tests):
        heading += " Of a test that was retested, the retest's figure counts."
    if results.kv:
        heading += " Rates are those of the pages, of all ranks together."
    if len(drops) > limit:
        heading += f" These are the worst {limit}; results.json has all."
    rows = _median_rows(results, comparison)
    rows += [
        (
            drop.test,
            f"{drop.before_gb_s:.4g}",
            f"{drop.after_gb_s:.4g}",
            f"{drop.percent:g}%",
            "; ".join(drop.changes) or "nothing that is recorded",
        )
        for drop in drops[:limit]
    ]
    changes = [
        f"Changed on {listed(change.nodes)}: {change.what} {change.before} to {change.after}"
        for change in comparison.changes[:limit]
    ]
    if len(comparison.changes) > limit:
        changes.append(f"results.json has all {len(comparison.changes)} changes.")
    if not changes:
        changes.append("No version has changed." if results.nodes else "Logs show no versions.")
    return Shown(heading, rows, changes)
