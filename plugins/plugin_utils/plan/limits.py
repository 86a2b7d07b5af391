"""How large a run may be. Both limits are checked by arithmetic, before any test is listed."""

from ...module_utils.contract import schedule
from ...module_utils.contract.pairing import Pairing, count_pairs
from ...module_utils.contract.patterns import PATTERNS
from ...module_utils.contract.schedule import Plan
from ...module_utils.errors import NixlopsError

MAX_NODES = 16_384
MAX_TESTS = 1_000_000  # the verdict takes about 4 kB of memory for each
_SURVEYS = 3  # the tests that all surveys of a run are expected to take, of a node, rail and case


def check_tests(count: int) -> None:
    if count > MAX_TESTS:
        raise NixlopsError(
            f"the run would have {count:,} tests or more, and the limit is {MAX_TESTS:,}; "
            "set nixlops_pairs=sample, choose a smaller suite, or split the nodes with --limit"
        )


def check_nodes(nodes: int, pairs: Pairing | None = None) -> None:
    """What can be told before a node is touched."""
    if nodes > MAX_NODES:
        raise NixlopsError(
            f"the run has {nodes:,} nodes, and the limit is {MAX_NODES:,}; split them with --limit"
        )
    if pairs:
        check_tests(count_pairs(nodes, pairs))


def survey_tests(nodes: int, rails: int, cases: int) -> int:
    return _SURVEYS * nodes * max(rails, 1) * cases


def check_plan(plan: Plan) -> None:
    nodes = len(plan["nodes"])
    check_nodes(nodes)
    rails = schedule.rail_count(plan)
    pairs = count_pairs(nodes, plan["pairs"])
    load = plan.get("load")
    patterns = (PATTERNS[name].rounds(load["nodes"]) for name in load["patterns"]) if load else ()
    flows = sum(len(pairs) for rounds in patterns for pairs in rounds) * max(rails, 1)
    # A pair runs either the cases for GPUs or those for none.
    for gpus in (0, 1):
        cases = (case for case in plan["cases"] if schedule.applies(case, [gpus]))
        counts = (
            pairs * sum(map(len, schedule.rail_groups(plan, case)))
            if "target" in case["roles"]
            else nodes
            for case in cases
        )
        check_tests(flows + sum(counts))
