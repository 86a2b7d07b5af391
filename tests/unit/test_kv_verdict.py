"""Whole runs of the suite kv, on stand-ins for nodes with eight GPUs and eight rails."""

import json
from dataclasses import replace

import pytest
from support import layouts
from support.attribution import named

import nixlops

LLAMA_70B = {"layers": 80, "kv_heads": 8, "head_dim": 128}
WIRE_MS = 335_544_320 / 50e6


class Cluster:
    """a and b prefill, and c and d decode. `change` gives what differs from a healthy test."""

    def __init__(self, bench, folders):
        self.bench, self._folders, self.change = bench, folders, lambda test: {}
        del bench.variables["nixlops_expected_gb_s"]
        bench.variables |= {"nixlops_gpus": "auto", "nixlops_suite": "kv", "nixlops_kv_tp": 8}
        bench.variables |= {"nixlops_kv_model": LLAMA_70B, "nixlops_kv_decode": "c,d"}
        bench.fleet.outcome = self._outcome
        self.of(layouts.infiniband())

    def of(self, standin, **odd):
        self.bench.fleet.equip(standin, self._folders, **odd)
        return self.bench

    def _outcome(self, test):
        rails = json.loads((self.bench.latest / "plan.json").read_text())["nodes"][0]["rails"]
        if test.case.get("within_clique"):
            return {"protocol": lambda _: "zero-copy | cuda_ipc/cuda", "gb_s": lambda *_: 650}
        usual = {"protocol": lambda rail: f"zero-copy | rc_mlx5/{rails[rail]['nic']}"}
        return usual | self.change(test)

    def slow(self, node, rails=range(8)):
        def change(test):
            return {
                "gb_s": lambda *used: 20 if used[test.nodes.index(node)] in rails else 47.5,
            }

        self.change = lambda test: change(test) if node in test.nodes else {}

    @property
    def figures(self):
        return [test["kv"] for test in self.bench.results["tests"]]


@pytest.fixture
def cluster(fake, tmp_path_factory):
    return Cluster(fake, tmp_path_factory)


@pytest.fixture
def bench(cluster):
    return cluster.bench


def test_all_ranks_cross_at_once_on_their_own_rails(cluster, bench):
    bench.passes()
    assert (bench.results["engine"], bench.results["load"]) == ("probe", {})  # nixlbench is there
    assert sorted(kv["prefill"] + kv["decode"] for kv in cluster.figures) == [
        "ac",
        "ad",
        "bc",
        "bd",
    ]
    assert {test["initiator"] for test in bench.results["tests"]} == {"c", "d"}
    kv = cluster.figures[0]
    assert (kv["bytes_per_rank"], kv["descriptors"], kv["links"]) == (335_544_320, 10_240, 8)
    assert kv["wire_ms"] == pytest.approx(WIRE_MS)
    assert kv["control_ms"] == pytest.approx(WIRE_MS / 0.95)
    assert kv["hand_over_ms"] == pytest.approx(WIRE_MS / 0.95 * 1.02)
    assert kv["wire_multiple"] == pytest.approx(1.02 / 0.95)
    assert kv["requests_per_second"] == pytest.approx(1000 / kv["hand_over_ms"])
    assert (kv["tail_percentile"], kv["posting_share"]) == (95, pytest.approx(0.1))
    assert [leg["decode_device"] for leg in kv["legs"]] == [f"mlx5_{n}:1" for n in range(1, 9)]
    assert "8 of 10 NICs and 8 of 8 GPUs" in bench.output
    assert nixlops.analyze(bench.latest).to_dict() == bench.results


def test_fewer_ranks_than_rails_take_each_group_in_turn(cluster, bench):
    bench.passes(kv_tp=4, pairs="ring")
    rails = [[leg["prefill_rail"] for leg in kv["legs"]] for kv in cluster.figures]
    assert rails == [[0, 1, 2, 3]] * 2 + [[4, 5, 6, 7]] * 2
    assert cluster.figures[0]["wire_ms"] == pytest.approx(2 * WIRE_MS)


@pytest.mark.parametrize("rate", [None, 50])
@pytest.mark.parametrize(("prefill", "decode"), [(4, 8), (8, 4)])
def test_with_unequal_tp_the_side_with_fewer_links_is_the_wire(
    cluster, bench, prefill, decode, rate
):
    cluster.change = lambda test: {"gb_s": lambda *_: 47.5 / 2}
    bench.passes(kv_tp=prefill, kv_decode_tp=decode, expected_gb_s=rate)
    kv = cluster.figures[0]
    assert (kv["links"], kv["wire_ms"]) == (4, pytest.approx(2 * WIRE_MS))
    crossings = [(leg["prefill_rail"], leg["decode_rail"]) for leg in kv["legs"]]
    assert crossings == [(n * prefill // 8, n * decode // 8) for n in range(8)]


def test_gpus_that_share_a_nic_are_not_held_to_a_nic_each(cluster, bench):
    whole = layouts.infiniband()
    cluster.change = lambda test: {"gb_s": lambda *_: 47.5 / 2}
    cluster.of(replace(whole, layout=whole.layout[1:9:2])).passes()
    assert cluster.figures[0]["wire_ms"] == pytest.approx(2 * WIRE_MS)


def test_a_slow_decode_node_is_named_and_its_repair_is_shown(cluster, bench):
    cluster.slow("d")
    bench.fails(kv_target_ms=10)
    assert named(bench) == [("node", "d", "receive", list(range(8)))]
    assert bench.results["bad_nodes"] == ["d"]
    assert "in the contiguous control is 40% of the expected rate" in bench.told
    cluster.change = lambda test: {}
    bench.passes(pairs="suspects")
    assert {kv["target_ms"] for kv in cluster.figures} == {10}


@pytest.mark.parametrize(("node", "side"), [("d", "receive"), ("a", "send")])
def test_one_slow_rail_holds_back_the_whole_hand_over_and_is_named(cluster, bench, node, side):
    cluster.slow(node, [5])
    bench.fails()
    assert named(bench) == [("rail", node, side, [5])]
    assert "rail 5 (mlx5_6:1)" in bench.told


def test_a_rail_that_is_slow_everywhere_drains_nobody(cluster, bench):
    cluster.change = lambda test: {"gb_s": lambda rail, _: 20 if rail == 2 else 47.5}
    bench.fails()
    assert named(bench) == [("rail", "", None, [2])]


def test_costly_fragments_pass_unless_one_node_has_them_or_a_target_is_missed(cluster, bench):
    cluster.change = lambda test: {"fragments": 4}
    bench.passes(run_id="fragments")
    assert cluster.figures[0]["wire_multiple"] == pytest.approx(4 / 0.95)
    bench.fails(kv_target_ms=20)
    assert named(bench) == [("target", "", None, [])]
    assert "try a larger nixlops_kv_page_tokens" in bench.output
    assert bench.play(pairs="suspects") and bench.results["run_id"] != "fragments"
    cluster.change = lambda test: {"fragments": 4} if test.initiator == "c" else {}
    bench.fails()
    assert named(bench) == [("node", "c", "receive", list(range(8)))]
    assert "in pages of 32 KiB is 25% of the fleet's median" in bench.told


def test_a_target_beyond_the_wire_fails_even_if_speed_is_not_judged(bench):
    bench.fails(kv_target_ms=5, judge_speed=False)
    assert bench.results["status"] == "fail" and "it needs faster links" in bench.output


def test_pages_are_held_against_a_baseline_of_the_same_traffic(cluster, bench):
    bench.passes(run_id="before")
    bench.passes(baseline="before", kv_target_ms=50, kv_requests=7)
    cluster.change = lambda test: {"fragments": 1.12}
    bench.fails(baseline="before")
    assert named(bench) == [("cluster", "", None, [])] and "dropped by 8.93%" in bench.told
    assert "kv page_tokens was 64, and is 16" in bench.play(baseline="before", kv_page_tokens=16)


def test_one_rank_that_falls_back_to_tcp_fails_the_test(cluster, bench):
    def protocol(rail):
        return "zero-copy | " + ("tcp/eth0" if rail == 6 else f"rc_mlx5/mlx5_{rail + 1}:1")

    cluster.change = lambda test: {"protocol": protocol}
    bench.fails()
    assert set(bench.statuses.values()) == {"failed"} and "fell back to TCP" in bench.told


def test_a_clique_gets_each_hand_over_over_nvlink_too(cluster, bench):
    cluster.of(layouts.nvl72()).passes(kv_tp=4, pairs="ring")
    over_nic, _, over_nvlink, _ = cluster.figures
    assert over_nvlink["links"] == 4 and over_nvlink["wire_ms"] < over_nic["wire_ms"] / 10


def test_a_resumed_run_repeats_only_what_failed(cluster, bench):
    cluster.slow("d")
    bench.fails(kv_tokens="4k")
    ran = []
    cluster.change = lambda test: ran.append(test.initiator) or {}
    bench.passes(resume=True)
    assert set(ran) == {"d"} and {kv["tokens"] for kv in cluster.figures} == {4096}


def test_a_pool_must_fit_what_is_free_on_each_gpu(bench):
    bench.fleet.facts["c"]["stack"]["gpu_details"][3]["free_bytes"] = 500 << 20
    bench.fails()
    assert "needs 0.7 GB of VRAM, and 0.5 GB is available; lower nixlops_kv_tokens" in bench.told
    assert bench.results["bad_nodes"] == []


def test_descriptors_need_host_memory_even_if_the_pool_is_on_gpus(bench):
    bench.fleet.facts["c"]["memory_bytes"] = 4 << 30
    bench.fails(kv_page_tokens=1)
    assert "needs 7.9 GB of DRAM" in bench.told


def test_the_model_is_read_once(bench, tmp_path):
    config = tmp_path / "config.json"
    config.write_text(json.dumps(LLAMA_70B))
    usual = bench.fleet.fail_if_told
    bench.fleet.fail_if_told = lambda *when: config.unlink(missing_ok=True) or usual(*when)
    bench.passes(kv_model=str(config))
    assert not config.exists()


def test_the_sizes_of_a_sweep_are_set_aside_aloud(bench):
    bench.passes(options={"max_block_size": "1MiB", "op_type": "WRITE"})
    assert "Ignored: max_block_size of nixlops_options" in " ".join(bench.results["coverage"])
    assert {test["initiator"] for test in bench.results["tests"]} == {"a", "b"}


def test_loose_logs_of_a_hand_over_are_not_judged_by_their_control(bench):
    bench.passes()
    with pytest.raises(nixlops.NixlopsError, match="is of a KV-cache hand-over"):
        nixlops.analyze(next((bench.latest / "logs").iterdir()), expected_gb_s=50)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"engine": "nixlbench"}, "it cannot scatter pages"),
        ({"options": {"num_threads": 2}}, "the suite kv has no option num_threads"),
        ({"options": {"backend": "POSIX"}}, "with UCX and not POSIX"),
        ({"pairs": [["a", "b"]]}, "give only one of the two"),
        ({"kv_decode": "e"}, "nixlops_kv_decode names e"),
        ({"kv_decode": "all"}, "leave no prefill node"),
        ({"kv_page_tokens": 1, "kv_tokens": "128k"}, "the limit is 2,000,000"),
        ({"kv_model": None}, "nixlops_kv_model is not set"),
    ],
)
def test_a_bad_request_is_refused_before_a_run_opens(bench, settings, cause):
    assert cause in bench.play(**settings)
    assert not bench.latest.exists()


def test_a_model_without_the_suite_is_not_taken_for_a_quick_run(bench):
    del bench.variables["nixlops_suite"]
    assert "add nixlops_suite=kv" in bench.play(kv_model=LLAMA_70B)


def test_more_ranks_than_gpus_run_nothing(bench):
    bench.fails(kv_tp=16)
    assert "needs 16 GPU(s)" in bench.told
    bench.fails(kv_tp=4, rails=["mlx5_1", "mlx5_2"])
    assert "needs 4 GPUs, and nixlops_rails has 2" in bench.told


def test_the_only_prefill_node_is_not_taken_for_the_whole_cluster(cluster, bench):
    cluster.slow("a")
    bench.fails(kv_decode="b,c,d")
    assert [finding[:3] for finding in named(bench)] == [("node", "a", "send")]


def test_the_only_pair_is_retested_against_the_other_nodes(cluster, bench):
    cluster.slow("c")
    bench.fails(kv_prefill="a", kv_decode="c")
    assert bench.results["bad_nodes"] == ["c"]
