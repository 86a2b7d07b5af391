"""A ticket's figures: the bad tests, beside those of healthy peers."""

from collections.abc import Iterator, Sequence
from statistics import median

from ...model.results import TestResult
from ...model.text import show_rate, show_size, table
from ...verdict import seats
from ...verdict.kv_answers import measured
from ...verdict.speed import NAMES
from .. import rails, wording
from .strangers import Strangers
from .subject import Subject

_MOST_WAYS = 12


def _figure(test: TestResult) -> str:
    if not test.speed:
        return test.status
    shown = wording.own_figure(test)
    if test.speed.control_gb_s:
        shown += f"; in one piece {show_rate(test.speed.control_gb_s)} GB/s"
    return f"{shown}, failed" if test.status == "failed" else shown


def _kind(test: TestResult) -> str:
    memory = "-".join(dict.fromkeys((str(test.initiator_seg_type), str(test.target_seg_type))))
    size = show_size(test.speed.block_size) if test.speed else None
    size = f"{test.kv.tokens:,} tokens" if test.kv else size
    rail = None if test.rail is None else rails.name([test])
    return ", ".join(filter(None, (f"{test.backend} {test.op_type} {memory}", size, rail)))


def _rows(subject: Subject) -> Iterator[list[str]]:
    aliases: dict[str, str] = {}

    def name(node: str | None) -> str:
        if node in subject.involved:
            return node
        return aliases.setdefault(str(node), f"peer {len(aliases) + 1}")

    yield ["sender", "receiver", "test", "measurement", "result"]
    for test in subject.tests[:_MOST_WAYS]:
        way = [*map(name, test.flow), _kind(test)]
        for label, each in subject.course(test):
            yield [*way, label, _figure(each)]
            way = [""] * len(way)


def _spread(tests: Sequence[TestResult]) -> str:
    times = [kv.hand_over_ms or 0 for kv in map(measured, tests) if kv]
    figures = times or [test.speed.gb_s for test in tests if test.speed]
    if not figures:
        return "none in this run"
    middle, low, high = (show_rate(of(figures)) for of in (median, min, max))
    return f"median {middle} {'ms' if times else 'GB/s'} ({low} to {high}, {len(figures)} test(s))"


def _beside(subject: Subject, lead: TestResult) -> Iterator[list[str]]:
    results, finding = subject.results, subject.finding
    blamed = {node for other in results.findings if other.kind != "link" for node in other.nodes}
    pool = results.tests
    if subject.is_under_load:
        pool = next(load.flows for load in results.load.values() if lead in load.flows)
    alike = [test for test in pool if test.case == lead.case and test.status == "pass"]
    healthy = [test for test in alike if test.rail == lead.rail and blamed.isdisjoint(test.nodes)]
    if finding.nodes:
        apart = [test for test in healthy if set(subject.involved).isdisjoint(test.nodes)]
        yield ["healthy peers among themselves", _spread(apart)]
        for node, side in zip(lead.flow, (0, 1), strict=True):
            if own := [test for test in healthy if test.flow[side] == node]:
                yield [f"{node} {('to', 'from')[side]} healthy peers", _spread(own)]
    if finding.kind == "rail":
        elsewhere = [
            test
            for test in alike
            if set(finding.nodes) <= set(test.nodes)
            and all(rail not in finding.rails for rail, _ in seats.of(test))
        ]
        yield [f"{'its' if finding.nodes else 'the'} other rails", _spread(elsewhere)]
    elif not finding.nodes:
        yield ["healthy peers", "none, since the finding is of all nodes"]
    for reference, name in NAMES.items():
        if lead.speed and (rate := getattr(lead.speed, f"{reference}_gb_s")):
            yield [name, f"{show_rate(rate)} GB/s"]


def lines(subject: Subject, strangers: Strangers) -> Iterator[str]:
    if not (lead := subject.lead):
        yield "None: a check found the fault, and the node was left out of all transfers."
        return
    yield from table(list(_rows(subject)))
    if (more := len(subject.tests) - _MOST_WAYS) > 0:
        yield f"{more} more test(s) show it."
    yield from ("", "The same test as in the first row:")
    yield from (f"  {line}" for line in table(list(_beside(subject, lead))))
    if lead.status in ("failed", "timeout"):
        yield from ("", f"Why it failed: {strangers.remove(wording.why(lead))}")
    yield from ("", "A GB is 10^9 bytes. A share is of the highest of the references.")
