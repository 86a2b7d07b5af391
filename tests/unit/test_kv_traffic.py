"""Which ranks, pages, pairs and rails a hand-over takes."""

import ctypes
import itertools
import random

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import kv, pairing
from ansible_collections.nixlops.bench.plugins.module_utils.probe import memory, pool
from ansible_collections.nixlops.bench.plugins.module_utils.probe.cuda import Cuda
from ansible_collections.nixlops.bench.plugins.module_utils.probe.pattern import Span
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import hand_overs
from support import plans, standin_cuda


def traffic(heads=8, model=(), **given):
    sizes = {"layers": 3, "kv_heads": heads, "head_dim": 16, **dict(model)}
    request = {f"kv_{name}": value for name, value in {"tokens": 256, **given}.items()}
    [only] = plans.settings(suite="kv", kv_model=sizes, **request).tests.kv.traffic()
    return only


@pytest.mark.parametrize("heads", [1, 4, 8])
def test_each_decode_rank_gets_each_of_its_heads_once_from_a_rank_that_holds_it(heads):
    for senders, receivers in itertools.product([1, 2, 4, 8, 16], repeat=2):
        own = traffic(heads, tp=senders, decode_tp=receivers)
        size, each = own["head_bytes"], max(1, heads // receivers)
        arrived = [
            (
                leg.decode,
                (leg.decode_offset + at) // size,
                first + (leg.prefill_offset + at) // size,
            )
            for leg in kv.legs(own)
            for first in [leg.prefill * heads // senders]
            for at in range(0, leg.length, size)
        ]
        assert arrived == [
            (rank, place, rank * heads // receivers + place)
            for rank in range(receivers)
            for place in range(each)
        ]
        assert all(
            leg.prefill_offset + leg.length <= kv.page_bytes(own, "prefill") for leg in kv.legs(own)
        )


def test_with_equal_tp_each_rank_meets_its_own_number_even_with_copies():
    assert [leg[:2] for leg in kv.legs(traffic(heads=2, tp=4))] == [(n, n) for n in range(4)]


@pytest.mark.parametrize("tokens", [1, 65, 200, 4096])
def test_requests_take_other_pages_and_no_two_that_nixl_could_merge(tokens):
    own = traffic(model={"window": 64, "window_layers": 1}, tokens=tokens, in_flight=3)
    seen = set()
    for seed in range(200 if tokens < 1000 else 5):
        requests = pool.choose(own, "decode", seed)
        slots = [slot for request in requests for slot in request]
        assert len(set(slots)) == len(slots) == 3 * kv.page_count(own)
        assert 0 <= min(slots) <= max(slots) < kv.slot_count(own)
        assert all(b != a + 1 for request in requests for a, b in itertools.pairwise(request))
        seen.add(tuple(slots))
    assert len(seen) >= 5
    assert pool.choose(own, "decode", 1) == pool.choose(own, "decode", 1)
    assert pool.choose(own, "prefill", 1) != pool.choose(own, "decode", 1)


def test_a_page_is_told_from_any_other_on_a_gpu_that_is_not_the_first(monkeypatch):
    monkeypatch.setattr(ctypes, "CDLL", lambda _: standin_cuda.driver({}))
    page, size = 3 << 19, 6 << 20  # longer than the pattern
    buffer = memory.allocate("VRAM", size, Cuda(3), fabric=False)
    buffer.fill(5, size)
    starts = range(0, size, page)
    ways = itertools.product(starts, starts)
    found = [(a, b) for a, b in ways if buffer.first_wrong(5, [Span(a, page, b)]) is None]
    assert (buffer.device, found) == (3, [(start, start) for start in starts])
    assert not buffer.holds(6, page)


@pytest.mark.parametrize(
    ("gpus", "ranks", "groups"),
    [
        ("abcd", 4, ["0123"]),
        ("abcd", 2, ["01", "23"]),
        ("abcd", 1, [*"0123"]),
        ("abcd", 3, ["012", "301"]),
        ("aabb", 2, ["02", "13"]),
        ("aab", 2, ["02", "12"]),
        ([None] * 2, 4, ["0101"]),
    ],
)
def test_groups_take_in_every_rail_and_give_each_rank_a_gpu(gpus, ranks, groups):
    found = hand_overs.spans([{"gpu": gpu} for gpu in gpus], ranks)
    assert ["".join(map(str, group)) for group in found] == groups


@pytest.mark.parametrize(
    ("prefill", "decode", "way", "pairs"),
    [
        ("ab", "cde", "all", "ac ad ae bc bd be"),
        ("ab", "cde", "ring", "ac ae bd"),
        ("abc", "def", "sample:2", "ad ae be bf cd cf"),
        ("abc", "abc", "all", "ab ac ba bc ca cb"),
        ("abc", "abc", "ring", "ab bc ca"),
        ("ax", "bc", "all", "ab ac"),
        ("x", "bc", "all", ""),
    ],
)
def test_data_flows_from_prefill_to_decode(prefill, decode, way, pairs):
    sides = hand_overs.Sides([*prefill], [*decode])
    pushed = hand_overs.pairs(sides, way, "WRITE", "abcdef")
    assert sorted(map("".join, pushed)) == pairs.split()
    assert hand_overs.pairs(sides, way, "READ", "abcdef") == [pair[::-1] for pair in pushed]


def test_all_pairs_of_two_groups_take_as_few_rounds_as_they_can():
    sides = hand_overs.Sides(*([f"{side}{n}" for n in range(128)] for side in "pd"))
    pairs = hand_overs.pairs(sides, "all", "READ", {*sides.prefill, *sides.decode})
    assert [len(own) for own in pairing.pair_rounds([], pairs)] == [128] * 128


def test_listed_pairs_keep_the_rounds_that_stored_plans_have():
    for seed in range(50):
        chance, expected = random.Random(seed), []
        pairs = [tuple(chance.choices("abcdefg", k=2)) for _ in range(30)]
        for pair in pairs:
            free = (own for own in expected if {*pair}.isdisjoint(itertools.chain(*own)))
            if (first := next(free, None)) is None:
                expected.append(first := [])
            first.append(pair)
        assert pairing.pair_rounds([], list(map(list, pairs))) == expected
