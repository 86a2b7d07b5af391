"""When the flows of a run ran, by their workers' records. The nodes must share a clock."""

import json
from collections import defaultdict


def rounds(bench, pattern):
    """For each round: the last release, the first start of a timed part, the last figure, and the
    first end. If they are in this order, every figure was measured while all flows ran."""
    case = json.loads((bench.latest / "plan.json").read_text())["load"]["case"]["effective"]
    courses = defaultdict(list)
    for flow in bench.results["load"][pattern]["flows"]:
        [file] = (bench.latest / "logs" / flow["id"]).glob("*/flow-*.json")
        course, [row] = json.loads(file.read_text()), flow["rows"]
        timed = case["num_iter"] * row["block_size"] / row["bandwidth_gb_s"] / 1e9
        courses[flow["round"]].append(course | {"timed": course["measured"] - timed})
    edges = {"released": max, "timed": min, "measured": max, "ended": min}
    return [
        tuple(edge(course[event] for course in own) for event, edge in edges.items())
        for own in courses.values()
    ]
