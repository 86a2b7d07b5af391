"""Judged results of KV-cache hand-overs, built in memory for the reports' tests."""

from itertools import permutations, product

from ansible_collections.nixlops.bench.plugins.module_utils.logs.contents import Row
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.hand_over import HandOver, Leg
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Results, Speed
from ansible_collections.nixlops.bench.plugins.plugin_utils.verdict import kv_answers
from support.made_up import CRITERIA, RATE, transfer

MODEL, TP, LAYERS, TOKEN_BYTES = "Llama-3.1-70B", 4, 80, 1024


def hand_over(ends, rail, tokens, page, in_flight, slowness, path, rate, target_ms, model):
    """A page of 64 tokens takes 1.08 times the wire's time, and the control 1.04 times."""
    size, count = page * TOKEN_BYTES, LAYERS * -(-tokens // page)
    wire_ms, multiple = size * count / RATE / 1e6, (1.04 + 2.56 / page) * slowness
    ms, control_ms = wire_ms * multiple * in_flight, wire_ms * 1.04
    test = transfer(*ends, rail, op="READ", initiator_seg_type="VRAM")
    test.case = f"01-kv-{tokens}-page{page}-x{in_flight}-read-vram{path}"
    test.id = "+".join((test.case, *test.nodes, f"rail{rail}"))
    paged, control = TP * RATE / multiple, TP * RATE / 1.04
    test.rows = [Row(size, count, paged), Row(size * count, 1, control)]
    test.speed = Speed(size, count, paged, control_gb_s=control)
    planned = (size * count, TP * size * count, count, size, target_ms)
    test.kv = kv = HandOver(model, "bf16", tokens, page, in_flight, *ends, TP, TP, *planned)
    kv.requests, kv.hand_over_ms, kv.control_ms, kv.posting_share = 100, ms, control_ms, 0.12
    kv.tail_percentile, kv.tail_ms, kv.slowest_ms = 90, ms * 1.05, ms * 1.2
    kv.requests_per_second = 1e3 * in_flight / ms
    kv.legs = [
        Leg(n, n, rail + n, rail + n, *[f"mlx5_{rail + n}:1"] * 2, ms, control_ms)
        for n in range(TP)
    ]
    if rate:
        kv.wire_ms, kv.wire_multiple = wire_ms, multiple
        test.speed.expected_gb_s = TP * RATE
        test.speed.share, test.speed.against = 1 / 1.04, "expected"
    if target_ms and ms > target_ms:
        test.status, test.reasons = "slow", ["it misses the target"]
    return test


def lose(test):
    """As one that has measured nothing."""
    test.fail("the link went down")
    test.rows, test.speed = [], None
    test.kv = HandOver(*(getattr(test.kv, name) for name in HandOver.__slots__[:14]))


def answered(results):
    results.kv = kv_answers.answer(results.tests)
    return results


def run(
    nodes="abc",
    tokens=(32768,),
    pages=(64,),
    in_flight=(1,),
    groups=(0,),
    paths=("",),
    rate=True,
    target_ms=None,
    model=MODEL,
):
    """The last pair is a tenth slower than the others."""
    pairs = list(permutations(nodes, 2))
    slowness = {pairs[-1]: 1.1}
    tests = [
        hand_over(ends, rail, n, page, count, slowness.get(ends, 1), path, rate, target_ms, model)
        for path, count, page, n, rail, ends in product(
            paths, in_flight, pages, tokens, groups, pairs
        )
    ]
    results = Results("made-up", "pass", "probe", tests, [], [], criteria=CRITERIA)
    results.speed_is_judged = rate
    return answered(results)
