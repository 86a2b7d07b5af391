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
