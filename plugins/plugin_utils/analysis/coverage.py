"""What a run has measured, and what it has not."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from ...module_utils.contract.schedule import Plan, rails_of
from ..model.checks import Check
from ..model.results import Finding, TestResult
from ..model.text import listed
from ..results.capacity import Ports
from ..store.folder import RunFolder


def _span(counts: Iterable[int]) -> str:
    ordered = sorted(counts)
    return " to ".join(map(str, dict.fromkeys((ordered[0], ordered[-1]))))


def _pairs(total: int, measured: Sequence[TestResult]) -> str:
    nodes = {node for test in measured for node in test.nodes}
    pairs = {(t.initiator, t.target) for t in measured if t.target not in (None, t.initiator)}
    if not pairs:
        return f"Measured {len(nodes)} of {total} node(s), no pair of two: fabric not tested."
    return (
        f"Measured {len(nodes)} of {total} nodes "
        f"and {len(pairs)} of {total * (total - 1)} directed pairs."
    )


def _devices(
    plan: Plan, measured: Sequence[TestResult], ports: Mapping[str, Ports]
) -> Iterator[str]:
    nics: dict[str, set[str]] = defaultdict(set)
    gpus: dict[str, set[object]] = defaultdict(set)
    cases = {case["name"]: case for case in plan["cases"]}
    rails = {node["name"]: node.get("rails", []) for node in plan["nodes"]}
    for test in measured:
        for role, node in zip(("initiator", "target"), test.nodes, strict=False):
            nics[node].update(test.devices.get(role, "").split(",") if test.route else ())
            needed = cases[test.case]["gpus"][role]
            pinned = [rails[node][n]["gpu"] for n in rails_of(cases[test.case], test.rail, role)]
            gpus[node].update(pinned if needed and pinned else range(needed))
    counts = {
        "NICs": [(len(nics[n] & ports[n].rdma.keys()), len(ports[n].rdma)) for n in nics],
        "GPUs": [(len(gpus[n["name"]]), n["gpus"]) for n in plan["nodes"] if n["name"] in nics],
    }
    equipped = {kind: [pair for pair in pairs if pair[1]] for kind, pairs in counts.items()}
    parts = [
        f"{_span(used for used, _ in pairs)} of {_span(had for _, had in pairs)} {kind}"
        for kind, pairs in equipped.items()
        if pairs
    ]
    if parts:
        is_partial = any(used < had for pairs in equipped.values() for used, had in pairs)
        advice = "; nixlops_rails=all tests each" if is_partial and not any(rails.values()) else ""
        yield f"Data was seen to cross {' and '.join(parts)} of a node{advice}."
    if any(rails.values()):
        on_rails = {n: {nic for r in rails[n] for nic in r.get("ports", [r["nic"]])} for n in nics}
        if others := [p for n in nics for p in ports[n].rdma if p not in on_rails[n] | nics[n]]:
            yield f"On no rail, as management and storage ports are: {listed(others)}."


def untested_rails(plan: Plan, tests: Sequence[TestResult]) -> Iterator[Finding]:
    """A node's own rails that all its tests had to skip."""
    counts = {node["name"]: len(node.get("rails", ())) for node in plan["nodes"]}
    cases = {case["name"]: case for case in plan["cases"]}
    skipped: dict[tuple[str, int], None] = {}
    tried: set[tuple[str, int]] = set()
    for test in tests:
        for role, node in zip(("initiator", "target"), test.nodes, strict=False):
            used = rails_of(cases[test.case], test.rail, role)
            own = [(node, rail) for rail in used if rail < counts[node]]
            if test.status == "skipped":
                skipped |= dict.fromkeys(own)
            else:
                tried.update(own)
    if lacking := [key for key in skipped if key not in tried]:
        shown = listed((f"rail {rail} of {node}" for node, rail in lacking), 4)
        yield Finding(
            "inconclusive",
            list(dict.fromkeys(node for node, _ in lacking)),
            f"not tested, since a port is down, gone or closed to the worker: {shown}",
            "repair it; if that is by design, waive port-unused, or list them in nixlops_rails",
            rails=sorted({rail for _, rail in lacking}),
        )


def of_run(
    run: RunFolder, plan: Plan, tests: Sequence[TestResult], ports: Mapping[str, Ports]
) -> Iterator[str]:
    measured = [test for test in tests if test.rows]
    yield _pairs(len(run.info["inventory"]), measured)
    by_network: dict[str | None, list[str]] = defaultdict(list)
    for node, own in ports.items():
        by_network[own.network].append(node)
    for aliases in by_network.values():
        if len(aliases) > 1:
            yield f"{', '.join(aliases)} are one machine: fabric not tested between them."
    yield from _devices(plan, measured, ports)
    if reason := plan.get("no_load"):
        yield f"The fabric was not tested under load: {reason}."
    fake = run.cluster.get("fake_gpus", []) if run.cluster else []
    if fake:
        yield f"The GPUs of {listed(fake)} were fake: every figure there is of host memory."
    without_gpus = [n["name"] for n in plan["nodes"] if not n["gpus"] and n["name"] not in fake]
    if without_gpus:
        where = "any node" if len(without_gpus) == len(plan["nodes"]) else ", ".join(without_gpus)
        yield f"VRAM tests skipped: no GPU in use on {where}."
    tested = {node for test in tests if test.was_executed for node in test.nodes}
    if untested := [node for node in run.info["nodes"] if node not in tested]:
        yield f"Not tested: {listed(untested)}."
    yield from reservations(run.all_checks)
    yield from (f"Ignored: {warning}." for warning in run.info.get("misspelt", ()))


def reservations(checks: Sequence[Check]) -> Iterator[str]:
    """A pass must say what it has overlooked."""
    for level, heading in (("warn", "Checks that warned"), ("waived", "Checks that were waived")):
        nodes: dict[str, list[str]] = defaultdict(list)
        for check in checks:
            if check.level == level:
                nodes[check.id].append(check.node or "the cluster")
        if nodes:
            parts = (f"{name} on {listed(names, 3)}" for name, names in nodes.items())
            yield f"{heading}: {'; '.join(parts)}."
