"""Judge the load patterns: their totals against the floor, and each part against its peers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import fmean, median

from ..model.results import Finding, Results, TestResult
from ..model.text import listed, show_rate
from ..results import diagnosis
from ..results.flows import LATE, NOT_HELD
from ..settings.criteria import Criteria
from . import counters, speed, stragglers
from .collisions import Crowding
from .inquiry import share_of
from .speed import References, percent
from .stragglers import Stream

_OF_FAIR_PART = 0.5  # of the floor, under which a sender of an incast starves
_ON_TIME = 0.9
_WHAT = {
    "duplex": "In both directions at once",
    "incast": "With several senders to each NIC",
    "bisection": "Under load",
}


def _measure(flows: Sequence[TestResult], references: References) -> None:
    for flow in flows:
        speed.measure(flow, references)
        diagnosis.read_reasons(flow)
        if flow.speed and flow.speed.expected_gb_s:
            flow.speed.share = flow.speed.gb_s / flow.speed.expected_gb_s
            flow.speed.against = "expected"


def _in_step(flows: Sequence[TestResult]) -> list[TestResult]:
    """Those that were measured under full load: not if many of their round had yet to begin."""
    by_round: dict[int | None, list[TestResult]] = defaultdict(list)
    for flow in flows:
        by_round[flow.round].append(flow)
    found: list[TestResult] = []
    for own in by_round.values():
        on_time = [flow for flow in own if LATE not in flow.notes and NOT_HELD not in flow.notes]
        found += on_time if len(on_time) >= _ON_TIME * len(own) else ()
    return found


def _streams(pattern: str, flows: Sequence[TestResult], crowding: Crowding) -> list[Stream]:
    """A flow that had no figure in time has carried next to nothing."""
    rates = [flow.speed.expected_gb_s for flow in flows if flow.speed and flow.speed.expected_gb_s]
    usual = median(rates) if rates else 0
    by_port: dict[object, list[TestResult]] = defaultdict(list)
    for flow in flows:
        if flow.passed or flow.status == "timeout":
            by_port[flow.round, flow.target, flow.rail].append(flow)
    streams = []
    for own in by_port.values():
        figures = [flow.speed.gb_s if flow.speed else 0 for flow in own]
        rate = min((flow.speed and flow.speed.expected_gb_s) or usual for flow in own)
        streams.append(Stream(own, figures, rate, all(map(crowding.stays_on_leaf, own))))
    if pattern == "bisection":
        return [stream for stream in streams if not stream.stays_on_leaf] or streams
    return streams


def _share(streams: Sequence[Stream]) -> float:
    return sum(stream.gb_s for stream in streams) / sum(stream.rate for stream in streams)


def _floor(streams: Sequence[Stream], criteria: Criteria) -> float:
    floors = (criteria.load_floor, criteria.load_floor_percent / 100)
    return fmean(floors[stream.stays_on_leaf] for stream in streams)


def _slowest_sender(streams: Sequence[Stream]) -> float:
    """Of its fair part, at a typical receiver."""
    return median(min(stream.figures) * len(stream.figures) / stream.rate for stream in streams)


def _sum_up(pattern: str, streams: Sequence[Stream], results: Results, criteria: Criteria) -> None:
    load = results.load[pattern]
    rounds = len({stream.flows[0].round for stream in streams})
    load.gb_s = sum(stream.gb_s for stream in streams) / rounds
    if all(stream.rate for stream in streams):
        load.line_gb_s = sum(stream.rate for stream in streams) / rounds
        load.share, load.floor = _share(streams), _floor(streams, criteria)
        load.slowest_sender = _slowest_sender(streams) if pattern == "incast" else None
        load.switches = stragglers.of_switches(streams, results) if pattern == "bisection" else []


class _Blamed:
    """The ports that have a finding already. Their flows say nothing of the fabric."""

    def __init__(self, findings: Sequence[Finding]) -> None:
        self._ports: set[tuple[str | None, int | None]] = set()
        self._links: set[frozenset[str]] = set()
        for finding in findings:
            if finding.kind == "link":
                self._links.add(frozenset(finding.nodes))
            elif finding.kind != "diagnosis":
                nodes, rails = finding.nodes or (None,), finding.rails or (None,)
                self._ports.update((node, rail) for node in nodes for rail in rails)

    def has(self, flow: TestResult) -> bool:
        ports = ((node, rail) for node in (*flow.nodes, None) for rail in (flow.rail, None))
        return not self._ports.isdisjoint(ports) or frozenset(flow.nodes) in self._links


def _of_failures(pattern: str, failed: Sequence[TestResult]) -> Finding:
    nodes = list(dict.fromkeys(node for flow in failed for node in flow.nodes))
    message = (
        f"{len(failed)} flow(s) of {pattern} failed, though their nodes' tests did not, such "
        f"as {failed[0].id}: {failed[0].error or failed[0].reasons[0]}"
    )
    return Finding("inconclusive", nodes, message, "read their logs, and run again")


def _not_judged(pattern: str, has_figures: bool) -> Finding:
    why, step = "has no line rate", "set nixlops_expected_gb_s"
    if not has_figures:
        why, step = "had too many flows out of step", "run again, or with nixlops_engine=probe"
    return Finding(
        "inconclusive", [], f"not judged: {pattern} {why}", f"{step}; or set nixlops_load=none"
    )


def _shortfall(pattern: str, streams: Sequence[Stream], criteria: Criteria) -> str | None:
    share, least = _share(streams), _floor(streams, criteria)
    if share < least:
        return f"{pattern} delivered {percent(share)} of line rate, under the floor of {least:.0%}"
    if pattern == "incast" and (slowest := _slowest_sender(streams)) < _OF_FAIR_PART * least:
        return f"in incast, a NIC's slowest sender typically got {percent(slowest)} of its part"
    return None


def _of_fabric(short: dict[str, tuple[str, list[Stream]]], results: Results) -> Finding:
    """One finding, however many patterns show it."""
    flows = [flow for _, streams in short.values() for own in streams for flow in own.flows]
    message = "; ".join(text for text, _ in short.values()) + counters.evidence(flows)
    if "bisection" not in short:
        step = (
            "look for what all nodes share: flow control, congestion control, PCIe, too few cores"
        )
        return Finding("cluster", [], message, step)
    nodes = sorted({node for flow in flows for node in flow.nodes})
    names = sorted({results.switch_of(n, flow.rail) or "" for flow in flows for n in flow.nodes})
    names = list(filter(None, names))
    which = f"the switches {listed(names)} carry" if len(names) > 1 else "the fabric carries"
    step = (
        "check the uplinks and the routing; if the fabric is oversubscribed by design, "
        "say so with nixlops_oversubscription"
    )
    return Finding(
        "switch", nodes, f"{which} too little under load: {message}", step, None, [], names
    )


def judge(
    results: Results, references: References, crowding: Crowding, is_cut_short: bool
) -> list[Finding]:
    """Adds to the findings, and returns what could not be judged."""
    criteria, gaps = references.criteria, []
    short: dict[str, tuple[str, list[Stream]]] = {}
    # A switch that is named under bisection explains its nodes' part in the others.
    for pattern in sorted(results.load):
        load, blamed = results.load[pattern], _Blamed(results.findings)
        _measure(load.flows, references)
        if streams := _streams(pattern, _in_step(load.flows), crowding):
            _sum_up(pattern, streams, results, criteria)
        found: list[Finding] = []
        if load.share is not None and load.floor is not None:
            left = [stream for stream in streams if not any(map(blamed.has, stream.flows))]
            found, left = stragglers.find(pattern, left, results, criteria, crowding.is_crowded)
            if left and (shortfall := _shortfall(pattern, left, criteria)):
                short[pattern] = (shortfall, left)
            load.status = "fail" if pattern in short or load.share < load.floor else "pass"
        # A slow switch or fabric explains a flow that had no figure in time, but no error.
        blamed_too = _Blamed(found)
        failed = [
            flow
            for flow in load.flows
            if flow.failed
            and not blamed.has(flow)
            and not (is_cut_short and share_of(flow) is None)
            and not (flow.status == "timeout" and (pattern in short or blamed_too.has(flow)))
        ]
        found += [_of_failures(pattern, failed)] if failed else []
        load.status = "fail" if found else load.status
        results.findings += found
        if (
            load.status == "not judged"
            and criteria.judge_speed
            and not (is_cut_short or results.findings)
        ):
            gaps.append(_not_judged(pattern, bool(streams)))
    results.findings += [_of_fabric(short, results)] if short else []
    return gaps


def coverage(results: Results, criteria: Criteria) -> Iterator[str]:
    for pattern, load in results.load.items():
        start = f"{_WHAT[pattern]} ({pattern}), the fabric delivered"
        if load.share is None or not (load.floor and load.line_gb_s) or load.gb_s is None:
            yield from [f"{start} {show_rate(load.gb_s)} GB/s; not judged."] if load.gb_s else ()
            continue
        total = f"{show_rate(load.gb_s)} of {show_rate(load.line_gb_s)} GB/s"
        text = f"{start} {percent(load.share)} of line rate ({total})"
        if load.slowest_sender is not None:
            text += (
                f", and a NIC's slowest sender typically {percent(load.slowest_sender)} of its part"
            )
        ratio = criteria.oversubscription
        yield f"{text}; the floor is {load.floor:.0%}{f' at {ratio:g}:1' * (ratio > 1)}."
    if flows := results.load["bisection"].flows if "bisection" in results.load else ():
        if all(map(results.stays_on_leaf, flows)):
            yield "No uplink was loaded: on each rail, all nodes are on one leaf."
        elif not results.switches:
            yield "No switch is known, so the load ran between the two halves of the inventory."
