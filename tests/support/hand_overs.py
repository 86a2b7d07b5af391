"""Small models, and what `watched_nixl` and the probe have said in a run."""

import json
from pathlib import Path

WATCHING = {"PYTHONPATH": str(Path(__file__).with_name("watched_nixl"))}
# 8 KiB a token, and 64 KiB a page in each layer.
SMALL_MODEL = {"layers": 8, "kv_heads": 4, "head_dim": 64}


def _events(bench, test, rank, stream, start):
    log = bench.latest / f"logs/{test['id']}/attempt1/rank{rank}.{stream}"
    return [json.loads(line) for line in log.read_text().splitlines() if line.startswith(start)]


def watched(bench, test, rank=0):
    """Each paged transfer of a rank. The first is the warm-up."""
    return [event["watched"] for event in _events(bench, test, rank, "stderr", '{"watched": ')]


def timings(bench, test):
    [event] = _events(bench, test, 0, "stdout", '{"probe": "kv"')
    return event


def assert_hands_over(bench, *arguments, **settings):
    """Two ranks a side, under any launcher."""
    request = {"kv_model": SMALL_MODEL, "kv_tokens": 256, "kv_tp": 2, "kv_requests": 2}
    bench.passes("full", *arguments, suite="kv", **request, **settings)
    figures = [test["kv"] for test in bench.results["tests"]]
    assert figures and all(kv["hand_over_ms"] > 0 and len(kv["legs"]) == 2 for kv in figures)
    return {(kv["prefill"], kv["decode"]) for kv in figures}
