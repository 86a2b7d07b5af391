"""An earlier run to hold this one against: its figures, its parameters and its versions."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from statistics import median
from typing import Any

from ...module_utils.contract.masking import SECRET_FLAGS
from ...module_utils.contract.schedule import Plan, all_tests
from ...module_utils.errors import NixlopsError
from ..model.nvlink import MNNVL, is_over_nvlink
from ..model.records import Baseline
from ..model.results import Change, Comparison, Drop, Results, Speed, TestResult
from ..settings import hidden
from ..settings.criteria import Criteria
from ..settings.flags import DEFAULTS
from ..store.folder import RunFolder
from .speed import figure_of, judged_row

Parameters = Mapping[str, str]
# These say how the ranks meet, not what they measure.
_INCIDENTAL = {"runtime_type", "etcd_endpoints", "benchmark_group", "asio_address", "asio_port"}
_OF_SAMPLING = ("model", "requests", "target_ms")
_FROM_KV = {"kv", "num_iter", "warmup_iter", "start_block_size", "max_block_size"}
_FROM_KV |= {"total_buffer_size", "num_initiator_dev", "num_target_dev"}
_UNSET = "not set"


def _text(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def parameters(options: Mapping[str, Any]) -> dict[str, str]:
    if traffic := options.get("kv"):
        shape = {f"kv {name}": value for name, value in traffic.items() if name not in _OF_SAMPLING}
        options = shape | {name: options[name] for name in options.keys() - _FROM_KV}
    kept = options.keys() - _INCIDENTAL - set(SECRET_FLAGS)
    return {name: _text(options[name]) for name in sorted(kept)}


def cases_of(plan: Plan) -> dict[str, dict[str, str]]:
    """The parameters of each case that runs."""
    of_each = (all_tests({**plan, "cases": [case]}) for case in plan["cases"])
    firsts = (next((test for test in tests if not test.skip), None) for tests in of_each)
    cases = {test.case["name"]: (test.case, test.rail is not None) for test in firsts if test}
    return {
        name: parameters(
            {**case["effective"], **case["options"]}
            | {f"env {name}": hidden.stored(name, value) for name, value in case["env"].items()}
            | ({"nixlops_rails": "set"} if on_rails else {})
        )
        for name, (case, on_rails) in cases.items()
    }


def versions(run: RunFolder, plan: Plan) -> Iterator[tuple[str, dict[str, str]]]:
    image = run.image
    for node in plan["nodes"]:
        facts = run.inspection(node["name"])["facts"]
        stack = facts["stack"]
        digest = image and image["architectures"].get(facts["architecture"], image["reference"])
        listed: dict[str, Sequence[str | None]] = {
            "driver": [gpu["driver"] for gpu in facts["gpus"]["devices"]],
            "GPU firmware": [gpu["firmware"] for gpu in stack["gpu_details"]],
            "NIC firmware": [port["firmware"] for port in stack["ports"]],
            "kernel": [stack["kernel"]],
            "image": [digest],
            "NIXL": [node["engine_version"]],
        }
        found = {what: ", ".join(sorted(set(filter(None, all_)))) for what, all_ in listed.items()}
        yield node["name"], {what: version for what, version in found.items() if version}


def snapshot(results: Results, criteria: Criteria) -> Baseline:
    """A test that was retested counts with what it reached alone."""
    figures = []
    for test in results.tests:
        row = judged_row(test, criteria)
        has_collided = test.speed and test.speed.has_collided
        if row and (test.passed or test.status == "slow") and not has_collided:
            figure = figure_of(row)
            if test.speed and test.speed.block_size == row.block_size:
                figure = test.speed.retest_gb_s or figure
            figures.append([test.case, test.initiator, test.target, test.rail, figure])
    if not figures:
        raise NixlopsError(
            f"the baseline {results.run_id} has no result at blocks of {criteria.wanted_block}"
        )
    return Baseline(
        run_id=results.run_id,
        engine=results.engine,
        cases=results.cases,
        nodes=results.nodes,
        figures=figures,
    )


def _compared(case: str, shown: Parameters) -> Parameters:
    """Without what the planner sets to steer a case, by the nodes and by `nixlops_env`."""
    if is_over_nvlink(case):
        return {name: value for name, value in shown.items() if name != "env UCX_TLS"}
    return {name: value for name, value in shown.items() if (name, value) != (f"env {MNNVL}", "n")}


def _differences(before: Parameters, after: Parameters) -> list[str]:
    found = []
    for name in sorted(before.keys() | after.keys()):
        default = _text(DEFAULTS.get(name, _UNSET))
        old, new = before.get(name, default), after.get(name, default)
        if name.startswith("env "):
            variable = name.removeprefix("env ")
            old, new = (hidden.told(variable, side.get(name)) or "" for side in (before, after))
            if old == new != "" and not hidden.are_equal(variable, before[name], after[name]):
                found.append(f"{name} has another value")
        if old != new:
            found.append(f"{name} was {old or _UNSET}, and is {new or _UNSET}")
    return found


def match(
    baseline: Baseline, engine: str | None, cases: Mapping[str, Parameters]
) -> dict[str, str]:
    """The baseline's name for each case. Raises unless the two runs measure the same.

    A baseline without tests over NVLink still serves for the NICs.
    """
    refusal = f"cannot compare with the baseline {baseline['run_id']}"
    if baseline["engine"] != engine:
        raise NixlopsError(f"{refusal}: the engine was {baseline['engine']}, and is {engine}")
    names = {}
    earlier = {old: _compared(old, theirs) for old, theirs in baseline["cases"].items()}
    for name, own in cases.items():
        if is_over_nvlink(name) and not any(map(is_over_nvlink, earlier)):
            continue
        gaps = {old: _differences(theirs, _compared(name, own)) for old, theirs in earlier.items()}
        names[name] = min(gaps, key=lambda old: (len(gaps[old]), old != name))
        if gaps[names[name]]:
            raise NixlopsError(f"{refusal}: in {name}, {'; '.join(gaps[names[name]])}")
    if missing := sorted(baseline["cases"].keys() - names.values()):
        raise NixlopsError(f"{refusal}: it has the case {missing[0]}, which this run lacks")
    return names


def _settled(speed: Speed) -> float:
    return speed.retest_gb_s or speed.gb_s


def drop_of(test: TestResult) -> float | None:
    """In percent of the baseline's figure."""
    if not test.speed or not test.speed.baseline_gb_s or test.speed.has_collided:
        return None
    return round(100 * (1 - _settled(test.speed) / test.speed.baseline_gb_s), 9)


class Earlier:
    def __init__(self, baseline: Baseline, results: Results) -> None:
        self._baseline = baseline
        self._results = results
        self._names = match(baseline, results.engine, results.cases)
        figures: dict[tuple[Any, ...], list[float]] = defaultdict(list)
        for case, initiator, target, rail, figure in baseline["figures"]:
            for key in ((case, rail, initiator, target), (case, rail), (case,)):
                figures[key].append(figure)
        self._medians = {key: median(own) for key, own in figures.items()}

    def figure(self, test: TestResult) -> float | None:
        """A pair that the baseline lacks is held against its median."""
        key = (self._names.get(test.case), test.rail, test.initiator, test.target)
        return self._medians.get(key) or self._medians.get(key[:2]) or self._medians.get(key[:1])

    def _changes(self) -> list[Change]:
        nodes: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        old, new = self._baseline["nodes"], self._results.nodes
        for node in {**old, **new}:
            if node not in old or node not in new:
                before, after = ("present" if node in side else "absent" for side in (old, new))
                nodes["node", before, after].append(node)
                continue
            for what in {**old[node], **new[node]}:
                before, after = (side[node].get(what, "none") for side in (old, new))
                if before != after:
                    nodes[what, before, after].append(node)
        return [Change(*change, names) for change, names in nodes.items()]

    def comparison(self, tests: Sequence[TestResult], criteria: Criteria) -> Comparison:
        changes, drops = self._changes(), []
        by_node: dict[str, list[str]] = defaultdict(list)
        for change in changes:
            for node in change.nodes:
                by_node[node].append(f"{node}: {change.what} {change.before} to {change.after}")
        percents = {id(test): drop for test in tests if (drop := drop_of(test)) is not None}
        for test in tests:
            if test.speed and percents.get(id(test), 0) >= criteria.drop_percent:
                before, after = test.speed.baseline_gb_s or 0, _settled(test.speed)
                beside = [line for node in dict.fromkeys(test.nodes) for line in by_node[node]]
                drops.append(Drop(test.id, before, after, round(percents[id(test)], 1), beside))
        drops.sort(key=lambda drop: -drop.percent)
        typical = round(median(percents.values()), 1) if percents else None
        return Comparison(self._baseline["run_id"], drops, changes, typical)
