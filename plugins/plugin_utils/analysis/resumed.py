"""Say which results of a resumed run are the earlier run's, and which had failed there."""

from collections import defaultdict

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Plan
from ..model.records import Resumption
from ..model.results import Results
from ..model.text import listed


def summary(resumption: Resumption, plan: Plan) -> list[str]:
    kept = sum(last - first + 1 for first, last in plan["kept"])
    lines = [f"Resumes run {resumption['run_id']}, from which {kept} test(s) are taken over."]
    nodes: dict[str, list[str]] = defaultdict(list)
    for node, what in resumption["changed"].items():
        nodes[what].append(node)
    changes = (f"No test of {listed(nodes[what])} is taken over: another {what}." for what in nodes)
    return [*lines, *changes]


def annotate(results: Results, resumption: Resumption, plan: Plan) -> None:
    for test, result in zip(schedule.all_tests(plan), results.tests, strict=True):
        if test.is_kept:
            result.notes.append(f"taken over from run {resumption['run_id']}")
        # A link that fails now and then must not come out of a repetition as merely healthy.
        if failed_in := resumption["failed"].get(result.id):
            result.notes.append(f"repeated, since it failed in run {failed_in}")
    results.coverage += summary(resumption, plan)
