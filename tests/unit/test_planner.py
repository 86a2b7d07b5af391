import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.contract import schedule
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan import planner, preflight
from support.plans import CURRENT, OLD, node, pair_plan, plan_for

from nixlops import NixlopsError

TLS = {"etcd_endpoint": "https://etcd:2379"}
FOUR_RANKS = {"num_initiator_dev": 2, "num_target_dev": 2}


def executed(plan):
    return [test for tests in schedule.rounds(plan) for test in tests]


def test_suite_ci_on_gpu_hosts_is_the_whole_matrix():
    cases = pair_plan(gpus=1, suite="ci")["cases"]
    memories = [f"{a}-{b}" for a in ("dram", "vram") for b in ("dram", "vram")]
    matrix = [f"{operation}-{memory}" for operation in ("read", "write") for memory in memories]
    assert [case["name"][3:] for case in cases] == [
        *(f"ucx-{entry}" for entry in matrix),
        "posix-read-dram",
        "posix-write-dram",
        *(f"uccl-{entry}" for entry in matrix),
    ]
    for case in cases:
        options, is_uccl = case["effective"], "uccl" in case["name"]
        assert case["skip"] is None
        assert options["check_consistency"] is not is_uccl
        assert case["env"] == ({"UCCL_RCMODE": "1"} if is_uccl else {})
        assert (case["runtime"] == "none") == ("posix" in case["name"])
        assert options["total_buffer_size"] == 80_000_000
        assert (options["start_block_size"], options["max_block_size"]) == (4096, 16384)
        assert (options["start_batch_size"], options["max_batch_size"]) == (1, 4)


@pytest.mark.parametrize(("release", "name"), [(OLD, "nixlbench 0.6.0"), (None, "the probe")])
def test_suite_ci_skips_uccl_where_the_engine_lacks_it(release, name):
    tests = schedule.all_tests(pair_plan(release, gpus=1, suite="ci"))
    assert {test.skip for test in tests if test.skip} == {f"{name} has no backend UCCL"}


def test_quick_uses_vram_only_between_gpu_nodes():
    plan = plan_for({"a": node("a", gpus=1), "b": node("b", gpus=1), "c": node("c")})
    memory = {(frozenset(t.nodes), t.case["options"]["target_seg_type"]) for t in executed(plan)}
    assert memory == {
        (frozenset("ab"), "VRAM"),
        (frozenset("ac"), "DRAM"),
        (frozenset("bc"), "DRAM"),
    }
    assert len(executed(plan)) == 12


def test_a_plan_of_skipped_tests_is_refused():
    with pytest.raises(NixlopsError, match=r"every test is skipped \(needs 1 GPU"):
        planner.check_not_empty(pair_plan(options={"target_seg_type": "VRAM"}))


@pytest.mark.parametrize(
    ("release", "given", "test", "expected"),
    [
        (CURRENT, {}, {}, ("asio", "etcd", 2)),
        (CURRENT, {"runtime": "etcd"}, {}, ("etcd", None, 2)),
        (CURRENT, {}, {"runtime_type": "etcd"}, ("etcd", None, 2)),
        (CURRENT, TLS, {}, ("asio", "asio", 2)),
        (CURRENT, {}, FOUR_RANKS, ("etcd", None, 4)),
        (CURRENT, {}, {**FOUR_RANKS, "mode": "MG"}, ("asio", "etcd", 2)),
        (CURRENT, {}, {"backend": "POSIX"}, ("none", None, 1)),
        (OLD, {}, {}, ("etcd", None, 2)),
        (OLD, {}, {"backend": "POSIX"}, ("etcd", None, 1)),
        (None, TLS, {}, ("direct", None, 2)),
    ],
)
def test_runtime_and_processes(release, given, test, expected):
    [case] = pair_plan(release, suite=[test], **given)["cases"]
    assert (case["runtime"], case["rerun_runtime"], len(case["roles"])) == expected


@pytest.mark.parametrize(
    ("release", "given", "test", "message"),
    [
        (CURRENT, {}, {"num_itre": 1}, r"unknown flag num_itre \(did you mean num_iter\?\)"),
        (None, {}, {"num_itre": 1}, "unknown flag num_itre"),
        (OLD, {}, {"pipeline_depth": 2}, "nixlbench 0.6.0 has no flag pipeline_depth"),
        (OLD, {}, {"backend": "libfabric"}, "has no backend LIBFABRIC"),
        (OLD, {}, {"posix_api_type": "POSIXAIO"}, "has no posix_api_type POSIXAIO"),
        (CURRENT, {}, {"backend": "UCX_MO"}, "has no backend UCX_MO"),
        (CURRENT, {}, {"filepath": "/fromenv"}, "contains 'fromenv'"),
        (OLD, {"runtime": "asio"}, {}, "has no ASIO runtime"),
        (CURRENT, {"runtime": "asio"}, FOUR_RANKS, "takes two processes, not 4"),
        (OLD, TLS, {}, "cannot use an etcd with TLS"),
        (CURRENT, {**TLS, "runtime": "etcd"}, {}, "cannot use an etcd with TLS"),
        (None, {}, {"num_threads": 2}, "the probe has no option num_threads"),
        (None, {}, {"backend": "GDS"}, "the probe has no backend GDS"),
    ],
)
def test_what_the_engine_cannot_do_is_refused(release, given, test, message):
    with pytest.raises(NixlopsError, match=message):
        pair_plan(release, suite=[test], **given)


def test_a_flag_of_a_newer_nixlbench_is_passed_on():
    newer = node("a", CURRENT)
    newer["facts"]["nixlbench"]["flags"]["warp"] = ""
    assert plan_for({"a": newer}, options={"warp": 9})["cases"][0]["options"]["warp"] == "9"


def test_auto_takes_nixlbench_only_if_every_node_has_it_or_it_is_named():
    nodes = {"a": node("a", CURRENT), "b": node("b", CURRENT), "c": node("c")}
    assert plan_for(nodes)["engine"] == "probe"
    nodes["c"]["names_nixlbench"] = True
    excluded = {}
    assert plan_for(nodes, excluded)["engine"] == "nixlbench"
    assert list(excluded) == ["c"]


def test_the_probe_verifies_by_default_and_matches_its_wheel_to_the_driver():
    plan = plan_for({"a": node("a", gpus=1), "b": node("b")})
    assert all(case["effective"]["check_consistency"] for case in plan["cases"])
    assert [n["engine_version"] for n in plan["nodes"]] == ["nixl-cu13 1.5.1", "nixl-cu12 1.5.1"]


@pytest.mark.parametrize(
    ("small", "test", "memory"),
    [
        (node("c", CURRENT, memory_bytes=8 << 30), {"total_buffer_size": "8GiB"}, "DRAM"),
        (
            node("c", CURRENT, memory_bytes=9 << 30),
            {"total_buffer_size": "5GiB", **FOUR_RANKS},
            "DRAM",
        ),
        (node("c", CURRENT, 1), {"total_buffer_size": "96GiB", "target_seg_type": "VRAM"}, "VRAM"),
    ],
)
def test_a_node_with_too_little_memory_is_left_out(small, test, memory):
    roomy = {name: node(name, CURRENT, memory_bytes=1 << 40) for name in "ab"}
    if memory == "VRAM":
        small["facts"]["memory_bytes"] = 1 << 40
    excluded = {}
    plan = plan_for({**roomy, "c": small}, excluded, suite=[test])
    assert [entry["name"] for entry in plan["nodes"]] == ["a", "b"]
    assert f"GB of {memory}" in excluded["c"]


def test_a_lone_node_needs_memory_for_both_sides():
    with pytest.raises(NixlopsError, match="no node passed"):
        plan_for({"a": node("a")}, options={"total_buffer_size": "40GiB"})


def test_only_a_one_node_inventory_pairs_a_node_with_itself():
    assert plan_for({"a": node("a")})["pairs"] == [["a", "a"]]
    survivor = plan_for({"a": node("a"), "b": node("b", memory_bytes=1)})
    with pytest.raises(NixlopsError, match="no pair of nodes is left"):
        planner.check_not_empty(survivor)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"architecture": "ppc64le"}, "not ppc64le"),
        ({"python_version": [3, 8, 10]}, "older than Python 3.9"),
        ({"stack": {"free_bytes": {"/tmp": 4096}}}, "the disk is full"),
        ({"work_dir_writable": False}, "nixlops_work_dir"),
    ],
)
def test_preflight_problems(changes, message):
    [problem] = preflight.node_problems(node("a", **changes)["facts"])
    assert message in problem
