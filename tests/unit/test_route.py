"""Which way the data went, and the rate that follows from it."""

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.facts import ports
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_json
from support.gpu_node import link, write
from support.stored_runs import RDMA, nodes, store

import nixlops

TCP = "zero-copy | tcp/eth0"
TWO_PORTS = "zero-copy | 50% on rc_mlx5/mlx5_0:1 and 50% on dc_mlx5/mlx5_1:1/path0"
PAYLOAD = 34 * (64 << 20)


@pytest.fixture
def judged(tmp_path):
    def judged(traits=None, **outcome):
        traits = traits or {}
        given = {"rails": traits.get("rails"), "pairs": [["a", "b"]]}
        results = nixlops.analyze(
            store(tmp_path / "r", nodes("ab", **traits), lambda _: outcome, **given)
        )
        assert results.tests[0].status == results.tests[1].status  # READ and WRITE
        return results.tests[0], results

    return judged


@pytest.mark.parametrize(
    ("outcome", "transport", "devices", "rate"),
    [
        ({}, "rc_mlx5", "mlx5_0:1", 50),
        ({"protocol": TWO_PORTS, "gb_s": 95}, "rc_mlx5+dc_mlx5", "mlx5_0:1,mlx5_1:1", 100),
        (
            {"protocol": None, "traffic": {"mlx5_1:1": PAYLOAD, "eth0": 10**6}},
            "rdma",
            "mlx5_1:1",
            50,
        ),
        ({"protocol": TCP, "gb_s": 12, "env": {"UCX_TLS": "tcp,self"}}, "tcp", "eth0", 12.5),
        ({"protocol": TCP, "gb_s": 12, "env": {"UCX_TLS": "^ib"}}, "tcp", "eth0", 12.5),
        ({"protocol": "zero-copy | tcp/lo", "env": {"UCX_NET_DEVICES": "lo"}}, "tcp", "lo", None),
        ({"protocol": "zero-copy | cuda_ipc/cuda", "gb_s": 700}, "cuda_ipc", "cuda", None),
    ],
)
def test_the_expected_rate_is_that_of_the_ports_used(judged, outcome, transport, devices, rate):
    test, _ = judged(**outcome)
    assert (test.status, test.transport, test.devices["initiator"]) == ("pass", transport, devices)
    assert test.speed.expected_gb_s == rate


def test_an_h200_at_1_gb_s_on_a_400g_link_fails_with_nothing_set(judged):
    test, results = judged({"gpus": 8, "nics": 8}, gb_s=1, traffic={"mlx5_0:1": PAYLOAD})
    assert (test.status, results.status) == ("slow", "fail")
    assert "1 GB/s at 64 MiB is 2% of the expected rate (50 GB/s)" in test.reasons[0]
    assert "cross 1 of 8 NICs and 1 of 8 GPUs" in " ".join(results.coverage)


@pytest.mark.parametrize(
    ("traits", "outcome", "reason"),
    [
        ({}, {"protocol": TCP, "gb_s": 12}, "fell back to TCP (tcp on eth0)"),
        ({}, {"protocol": f"{RDMA} and 9% on tcp/eth0"}, "fell back to TCP"),
        ({}, {"protocol": None, "traffic": {"eth0": PAYLOAD}, "gb_s": 12}, "fell back to TCP"),
        ({"nics": 0, "expect_rdma": True}, {"protocol": TCP, "gb_s": 12}, "fell back to TCP"),
        ({}, {"protocol": "zero-copy | cma/memory"}, "fell back to shared host memory"),
        ({"gpus": 1}, {"protocol": "software emulation | rc_mlx5/mlx5_0:1"}, "through host memory"),
        ({"gpus": 1}, {"said": ["", "VRAM memory is detected as host by UCX\n"]}, "as host"),
        ({}, {"gb_s": 50.5}, "wrong path: 50.5 GB/s is more than its ports carry (50)"),
        ({"expected_gb_s": 50}, {"protocol": "zero-copy | cuda_ipc/cuda", "gb_s": 700}, "1400%"),
        ({"rails": ["mlx5_1"]}, {}, "not over its rail's mlx5_1:1"),
    ],
)
def test_a_fall_back_or_a_wrong_path_fails_and_is_diagnosed(judged, traits, outcome, reason):
    test, results = judged(traits, **outcome)
    assert (test.status, results.status, results.bad_nodes) == ("failed", "fail", [])
    assert reason in test.reasons[0]
    assert [finding.kind for finding in results.findings].count("diagnosis") == 1


@pytest.mark.parametrize(
    ("memory", "method", "status"),
    [
        ("DRAM", "copy-in", "pass"),
        ("DRAM", "software emulation", "failed"),
        ("DRAM", "rndv using fragmented copy-in copy-out", "failed"),
        ("VRAM", "copy-in", "failed"),
    ],
)
def test_a_copy_of_host_memory_is_no_staging(tmp_path, memory, method, status):
    suite = [{"start_block_size": "32MiB", "initiator_seg_type": memory, "target_seg_type": "VRAM"}]
    outcome = {"protocol": f"{method} | rc_mlx5/mlx5_0:1"}
    run = store(tmp_path / "run", nodes("ab", gpus=1), lambda _: outcome, suite=suite)
    assert {test.status for test in nixlops.analyze(run).tests} == {status}


def test_tcp_may_be_intended(judged):
    assert judged({"expect_rdma": False}, protocol=TCP, gb_s=12)[0].status == "pass"


def test_a_modest_expected_rate_is_no_ceiling_where_the_ports_are_known(judged):
    assert judged({"expected_gb_s": 30})[0].status == "pass"


@pytest.mark.parametrize("traits", [{}, {"expected_gb_s": 1}])
def test_an_unproven_path_is_not_judged(judged, traits):
    traffic = {"eth0": PAYLOAD, "mlx5_0:1": PAYLOAD}
    test, results = judged(traits, protocol=None, traffic=traffic, gb_s=1)
    assert (test.status, test.transport, results.status) == ("warn", None, "error")
    [finding] = results.findings
    assert finding.message.startswith("not judged: RDMA is expected, but nothing shows the path")


def test_the_advice_for_an_unproven_path_works(judged):
    assert judged({"expect_rdma": False, "expected_gb_s": 50}, protocol=None)[1].passed


def test_a_node_that_falls_back_is_named(tmp_path):
    def outcome(test):
        return {"protocol": TCP, "gb_s": 12} if "c" in test.nodes else {}

    results = nixlops.analyze(store(tmp_path / "run", nodes("abcd"), outcome))
    assert [finding.kind for finding in results.findings] == ["node", "diagnosis"]
    assert results.bad_nodes == ["c"]


@pytest.mark.parametrize(("lost", "named"), [("c", ["c"]), ("bcd", [])])
def test_a_node_that_its_peers_have_lost_is_named_but_not_on_one_nodes_word(tmp_path, lost, named):
    run = store(tmp_path / "run", nodes("abcd"))
    for folder in run.glob("logs/02-*/attempt1"):
        gone = [node for node in folder.parent.name.split("+")[1:] if node in lost]
        if len(gone) == 1:
            fields = {"reason": f"the worker on {gone[0]} is gone", "consequence": True}
            write_json(folder / "abandoned-x.json", fields | {"timed_out": False})
    results = nixlops.analyze(run)
    assert (results.status, results.bad_nodes) == ("fail", [])
    assert [node for f in results.findings if f.kind == "node" for node in f.nodes] == named


def test_only_physical_interfaces_have_a_rate(tmp_path):
    net = tmp_path / "sys/class/net"
    speeds = {"eth0": 100000, "eth1": -1, "veth0": 10000, "ens3": 10000}
    write(net, {f"{name}/speed": f"{speed}\n" for name, speed in speeds.items()})
    for name, driver in {"eth0": "mlx5_core", "eth1": "ice", "ens3": "virtio_net"}.items():
        link(net / name / "device/driver", tmp_path / driver)
    assert ports.interfaces(tmp_path) == {"eth0": 100, "eth1": None, "veth0": None, "ens3": None}


def test_counters_are_read_in_bytes(tmp_path):
    def count(n):
        files = {
            "mlx5_0/ports/1/counters/port_xmit_data": n,
            "efa0/ports/1/hw_counters/rx_bytes": n,
        }
        write(tmp_path / "sys/class/infiniband", {name: str(n) for name, n in files.items()})
        write(
            tmp_path,
            {"proc/net/dev": f"Inter-|\n  eth0:{n} 1 0 0 0 0 0 0 {n} 1 0\n lo: 5 {'0 ' * 15}"},
        )

    count(10**6)
    before = ports.counters(tmp_path)
    count(2 * 10**6)
    moved = {"eth0": 2 * 10**6, "mlx5_0:1": 4 * 10**6, "efa0:1": 10**6}
    assert ports.traffic_since(before, tmp_path) == moved
