"""What a run on shaped links has blamed, in a form that is easy to compare."""

import itertools
import json


def named(bench):
    """Each finding's kind, nodes, side and rails; the list for draining must agree."""
    findings = bench.results["findings"]
    to_drain = [n for f in findings if f["next_step"].startswith("drain") for n in f["nodes"]]
    assert (bench.latest / "bad-nodes.txt").read_text().split() == to_drain
    return [(f["kind"], "".join(f["nodes"]), f["side"], f["rails"]) for f in findings]


def blamed(bench):
    """Without diagnoses, which depend on whether a passing fault has met a test's start."""
    return [finding for finding in named(bench) if finding[0] != "diagnosis"]


def flows(tests):
    ends = ((test["initiator"], test["target"], test["op_type"]) for test in tests)
    return {b + a if operation == "READ" else a + b for a, b, operation in ends}


def slow_flows(bench):
    return flows(test for test in bench.results["tests"] if test["status"] == "slow")


def assert_retests_ran_alone(bench):
    records = (
        json.loads((bench.latest / "logs" / test["id"] / "attempt1/rank0.json").read_text())
        for test in bench.results["retests"]
    )
    spans = [(record["started"], record["started"] + record["seconds"]) for record in records]
    assert all(end <= start + 0.01 for (_, end), (start, _) in itertools.pairwise(spans))
