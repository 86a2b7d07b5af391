"""What the ports' counters say: a flap or a fatal one is a fault, and the others are evidence."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from ..model.results import Finding, Results, TestResult
from ..model.text import listed
from . import seats
from .drain import ON_ONE_SWITCH, Suspicion
from .recheck import RECHECK

_FLAPS = ("link_downed", "carrier_changes")
_FATAL = (*_FLAPS, "local_link_integrity_errors", "excessive_buffer_overrun_errors")
_SYMBOL_ERRORS, _SYMBOL_ERRORS_AN_HOUR = "symbol_error", 120
_REASON = "the counters of "
Port = tuple[str, str]  # a node, and its port


def _devices(test: TestResult) -> Iterator[Port]:
    for role, node in zip(("initiator", "target"), test.nodes, strict=False):
        yield from ((node, name) for name in test.devices.get(role, "").split(","))


def _rises(test: TestResult, used: set[Port]) -> Iterator[tuple[Port, dict[str, int]]]:
    """A node's other ports, such as those of containers, may come and go."""
    for node, ports in test.counters.items():
        for port, rises in ports.items():
            if (node, port) in used or (node, port.partition(":")[0]) in used:
                yield (node, port), rises


def _faults(results: Results) -> dict[Port, list[tuple[TestResult, dict[str, int]]]]:
    tests = [*results.tests, *results.retests, *results.flows]
    counted = [test for test in tests if test.counters]
    used = {port for test in tests for port in _devices(test)} if counted else set()
    seen: dict[Port, list[tuple[TestResult, dict[str, int]]]] = defaultdict(list)
    for test in counted:
        for port, rises in _rises(test, used):
            seen[port].append((test, rises))
    faults = {}
    for port, own in seen.items():
        fatal = set(_FATAL)
        errors = sum(rises.get(_SYMBOL_ERRORS, 0) for _, rises in own)
        if errors > _SYMBOL_ERRORS_AN_HOUR:
            seconds = sum(test.seconds or 0 for test in tests if port in _devices(test))
            is_fatal = errors > _SYMBOL_ERRORS_AN_HOUR * math.ceil(seconds / 3600)
            fatal.update([_SYMBOL_ERRORS] * is_fatal)
        bad = ((test, {n: rises[n] for n in rises if n in fatal}) for test, rises in own)
        faults[port] = [(test, rises) for test, rises in bad if rises]
    return {port: own for port, own in faults.items() if own}


def tests_with_faults(results: Results) -> Iterator[TestResult]:
    return (test for own in _faults(results).values() for test, _ in own)


def is_named(test: TestResult) -> bool:
    """After `judge`."""
    return bool(test.counters) and any(reason.startswith(_REASON) for reason in test.reasons)


def _told(rises: Iterable[dict[str, int]]) -> str:
    total = sum(map(Counter, rises), Counter[str]())
    figures = ", ".join(f"{name} rose by {count}" for name, count in total.items())
    return f"{'a flap' if total.keys() & _FLAPS else 'fatal errors'} ({figures})"


def _with_one_cause(results: Results, ports: dict[Port, int | None]) -> Iterator[Finding]:
    """A switch that restarts takes down the ports of all its nodes. `ports` have their rails."""
    by_leaf: dict[str | None, list[Port]] = defaultdict(list)
    for port, rail in ports.items():
        by_leaf[results.switch_of(port[0], rail)].append(port)
    for leaf, own in by_leaf.items():
        nodes = list(dict.fromkeys(node for node, _ in own))
        behind = sum(leaf in leaves for leaves in results.switches.values())
        if len(nodes) >= (max(2, behind / 2) if leaf else ON_ONE_SWITCH):
            place = f"switch {leaf}" if leaf else "a switch that they share, or its power,"
            message = (
                f"ports of {len(nodes)} nodes flapped or counted fatal errors, so {place} is the "
                f"likelier cause: {listed(f'{port} on {node}' for node, port in own)}"
            )
            rails = sorted({rail for port in own if (rail := ports[port]) is not None})
            step = f"read that switch's log and check its optics; then {RECHECK}"
            yield Finding("switch", nodes, message, step, None, rails, [leaf] if leaf else [])


def judge(results: Results) -> tuple[list[Suspicion], list[Finding]]:
    """Fail the tests in which a port had a fault, even at full speed. Of nodes, and of switches."""
    faults = _faults(results)
    for (node, port), own in faults.items():
        for test, rises in own:
            test.status = "failed" if test.status == "slow" else test.status
            test.fail(f"{_REASON}{port} on {node} show {_told([rises])}")
    rails = {port: seats.rail_of(own[0][0], *port) for port, own in faults.items()}
    of_switches = list(_with_one_cause(results, rails))
    suspicions = []
    for (node, port), own in faults.items():
        rail = rails[node, port]
        if not any(node in f.nodes and (rail is None or rail in f.rails) for f in of_switches):
            told = _told(rises for _, rises in own)
            message = f"port {port} had {told}, by the end of test {own[0][0].id}"
            step = f"check the cable and optics of {port}, and its switch port; then {RECHECK}"
            numbers = [] if rail is None else [rail]
            finding = Finding("rail" if numbers else "node", [node], message, step, None, numbers)
            suspicions.append(Suspicion(finding, proves_fault=True))
    return suspicions, of_switches


def evidence(tests: Sequence[TestResult]) -> str:
    """The counters that rose most during these tests, as the end of a sentence."""
    most: dict[str, Counter[Port]] = defaultdict(Counter)
    for test in tests:
        for port, rises in _rises(test, set(_devices(test))) if test.counters else ():
            for name, count in rises.items():
                most[name][port] += count
    worst = ((name, *ports.most_common(1)[0]) for name, ports in most.items())
    told = (f"{name} by {count} on {port} of {node}" for name, (node, port), count in worst)
    return f"; counters rose: {listed(told, 3)}" if most else ""
