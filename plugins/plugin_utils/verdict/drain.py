"""The one place that decides which nodes to drain.

A node is drained only if its own evidence shows a fault of its own: a check that read a broken
part, or transfers that ran and were bad against peers that passed. Whatever else keeps a node from
passing fails the run too, and drains nobody.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils.contract.signatures import DISK_FULL
from ..model.checks import Check
from ..model.results import Finding, TestResult
from ..model.text import listed
from ..results import diagnosis
from .recheck import RECHECK

# Addresses, ids, sizes and times, which differ between nodes that have the same error.
_PARTICULARS = re.compile(r"""\bhost "?\S+|\S*[@\d]\S*""")
# Ansible words one failure of ssh in two ways, as its timing has it.
_SSH_PREAMBLE = re.compile(r"^unreachable: .*? ssh: (Warning: Permanently added .*? hosts\. )?")
_CORRECT = "correct that, and run again"
ON_ONE_SWITCH = 3  # so many nodes whose ports go down have likelier one cause than one each
_KILLED = (129, 130, 137, 143)


@dataclass(frozen=True)
class Suspicion:
    finding: Finding  # of one node
    proves_fault: bool
    error: str | None = None  # equal on nodes that have the same one
    among: int = 0  # how many nodes could have shown that error
    is_port_down: bool = False  # as it also is if its switch is off


def _general(message: str, node: str) -> str:
    named = re.sub(rf"(?<![\w-]){re.escape(node)}(?![\w-])", "0", _SSH_PREAMBLE.sub("", message))
    return _PARTICULARS.sub("", named)


def with_cause(message: str) -> str:
    is_full = diagnosis.recognise(message) == "disk-full" and DISK_FULL not in message
    return f"{DISK_FULL}: {message}" if is_full else message


def of_problems(problems: Mapping[str, list[str]], checks: Sequence[Check]) -> Iterator[Suspicion]:
    """Why nodes were left out. Of those causes, only a check has read the node itself."""
    inspected = len({check.node for check in checks if check.node})
    faults: dict[str | None, list[Check]] = defaultdict(list)
    for check in checks:
        if check.level == "fail" and check.faulty:
            faults[check.node].append(check)
    failing = Counter(name for own in faults.values() for name in {check.id for check in own})
    for node, messages in problems.items():
        for message in messages:
            if fault := next((c for c in faults[node] if message.endswith(c.text)), None):
                finding = Finding("node", [node], message, f"repair that; then {RECHECK}")
                error = fault.id if failing[fault.id] == inspected else message
                yield Suspicion(finding, True, error, inspected, fault.id == "port-down")
            else:
                finding = Finding("node", [node], with_cause(message), _CORRECT)
                yield Suspicion(finding, False, _general(message, node))


def _shows_fault(test: TestResult) -> bool:
    if test.status == "slow":
        return True
    if diagnosis.mistake(test):
        return False
    codes = [rank.exit_code for rank in test.ranks]
    has_crashed = any(code and code not in _KILLED for code in codes)
    has_hung = test.status == "timeout" and None not in codes
    return bool(has_crashed or has_hung or test.error or test.route)


def of_tests(finding: Finding, tests: Sequence[TestResult], among: int) -> Suspicion:
    """`tests` are the bad ones that name the node. It takes two to tell it from a peer."""
    [node], proof = finding.nodes, list(filter(_shows_fault, tests))
    if len(proof) >= min(2, len(tests)) and proof:
        errors = {test.error and _general(test.error, node) for test in proof}
        return Suspicion(finding, True, errors.pop() if len(errors) == 1 else None, among)
    mistake = next(filter(None, map(diagnosis.mistake, tests)), None)
    step = mistake.fix if mistake else "read its tests in report.html"
    finding = replace(finding, next_step=f"{step}; then {RECHECK}")
    return Suspicion(finding, False, mistake.id if mistake else None)


def _merged(alike: Sequence[Suspicion]) -> Finding:
    nodes = list(dict.fromkeys(node for each in alike for node in each.finding.nodes))
    return replace(alike[0].finding, nodes=nodes)


def decide(suspicions: Sequence[Suspicion]) -> tuple[list[Finding], list[str]]:
    """The findings, and the nodes to drain."""
    by_error: dict[object, list[Suspicion]] = defaultdict(list)
    for place, each in enumerate(suspicions):
        by_error[(each.error, each.proves_fault) if each.error else place].append(each)
    findings, drained = [], []
    for alike in by_error.values():
        first, shared = alike[0], _merged(alike)
        count = len(shared.nodes)
        is_literal = all(each.finding.message == shared.message for each in alike)
        if count > 1 and (not first.proves_fault or 2 * count > first.among):
            example = "" if is_literal else f", as on {shared.nodes[0]}"
            message = f"the same error on {count} nodes{example}: {shared.message}"
            findings.append(Finding("setup", shared.nodes, message, _CORRECT))
            continue
        if first.is_port_down and count >= ON_ONE_SWITCH:
            message = f"the same ports on {count} nodes, as behind one switch: {shared.message}"
            step = "check their switch, and then their cables; then run again"
            findings.append(Finding("switch", shared.nodes, message, step))
            continue
        for finding in [shared] if is_literal else [each.finding for each in alike]:
            if first.proves_fault:
                drained += finding.nodes
                step = f"drain {listed(finding.nodes)}, {finding.next_step}"
                finding = replace(finding, next_step=step)
            findings.append(finding)
    return findings, list(dict.fromkeys(drained))
