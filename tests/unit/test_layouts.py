"""Whole runs with no setting given, on stand-ins for real designs of node."""

import json
from dataclasses import replace

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.layout import Layout
from support import layouts, plans
from support.gpu_node import Nic, uuid
from support.layouts import changed

PAYLOAD = 34 * (64 << 20)
HEALTHY = 0.95
# Each design's rails, as a GPU and its ports, and their rate in GB/s.
DESIGNS = {
    "infiniband": ([(n, [f"mlx5_{n + 1}:1"]) for n in range(8)], 50),
    "roce_16": ([(n // 2, [f"mlx5_{n + 1}:1"]) for n in range(16)], 25),
    "bonded": ([(n, [f"mlx5_bond_{n + 1}:1"]) for n in range(8)], 50),
    "efa": ([(n, [f"rdmap{64 + 4 * n + k}s0:1" for k in range(4)]) for n in range(8)], 50),
    "gb200": ([*enumerate([f"ib{name}p3s0:1"] for name in ("", "P2", "P16", "P18"))], 50),
    "l40s": ([(n, [f"mlx5_{n // 2 + 1}:1"]) for n in range(8)], 25),
}


class Cluster:
    """Its transfers go where the plan has pinned them."""

    def __init__(self, bench, folders):
        self.bench, self._folders = bench, folders
        self.gb_s = lambda test: 47.5
        self.has_counters = True
        del bench.variables["nixlops_suite"], bench.variables["nixlops_expected_gb_s"]
        bench.fleet.outcome = self._outcome

    def of(self, standin, **odd):
        for name in "abcd":
            facts = layouts.survey(odd.get(name, standin), self._folders)
            self.bench.fleet.facts[name] = facts | {"memory_bytes": 2 << 40}
        return self

    @property
    def plan(self):
        return json.loads((self.bench.latest / "plan.json").read_text())

    def rails(self, name):
        [node] = (node for node in self.plan["nodes"] if node["name"] == name)
        return node.get("rails")

    def _outcome(self, test):
        figure = {"gb_s": self.gb_s(test)}
        if test.rail is None:
            return figure
        rail = self.rails(test.initiator)[test.rail]
        env = {"CUDA_VISIBLE_DEVICES": rail["gpu"], **test.case["env"]}
        if rail["nic"]:
            lanes = f"zero-copy | rc_mlx5/{rail['nic']} 50% on path0 and 50% on path1"
            return figure | {"protocol": lanes, "env": env}
        traffic = dict.fromkeys(rail["ports"], PAYLOAD // 4) if self.has_counters else {}
        return figure | {"protocol": None, "env": env, "traffic": traffic}

    @property
    def expected(self):
        speeds = (test["speed"] for test in self.bench.results["tests"] if test["speed"])
        return {round(speed["expected_gb_s"], 1) for speed in speeds}

    @property
    def statuses(self):
        return {test["status"] for test in self.bench.results["tests"]}

    def left_out(self):
        failed = (check for check in self.bench.checks if check["level"] == "fail")
        return {(check["node"], check["id"]) for check in failed}


@pytest.fixture
def cluster(fake, tmp_path_factory):
    fake.variables.update(nixlops_pairs="ring", nixlops_gpus="auto")
    return Cluster(fake, tmp_path_factory)


@pytest.mark.parametrize("design", DESIGNS)
def test_each_design_gets_its_rails_and_rate_and_passes(cluster, design):
    rails, rate = DESIGNS[design]
    cluster.gb_s = lambda test: HEALTHY * rate
    cluster.of(getattr(layouts, design)()).bench.passes()
    found = [(rail["gpu"], rail.get("ports") or [rail["nic"]]) for rail in cluster.rails("a")]
    assert found == [(uuid(gpu), ports) for gpu, ports in rails]
    assert cluster.expected == {rate}
    assert cluster.statuses == {"pass"}
    warned = {check["id"] for check in cluster.bench.checks if check["level"] != "pass"}
    assert warned - {"cuda-driver", "toolkit"} <= {"port-bond", "port-unused"}


@pytest.mark.parametrize("design", DESIGNS)
def test_one_port_that_carries_half_is_named(cluster, design):
    rails, rate = DESIGNS[design]
    on_it = [number for number, (_, ports) in enumerate(rails) if ports == rails[2][1]]
    cluster.gb_s = lambda t: rate * (0.48 if "c" in t.nodes and t.rail in on_it else HEALTHY)
    cluster.of(getattr(layouts, design)()).bench.fails()
    [finding] = cluster.bench.results["findings"]
    assert (finding["kind"], finding["nodes"], finding["rails"]) == ("rail", ["c"], on_it)
    assert rails[2][1][0] in finding["message"]
    assert cluster.bench.results["bad_nodes"] == ["c"]


@pytest.mark.parametrize("design", DESIGNS)
def test_one_port_that_has_negotiated_half_is_named(cluster, design):
    rails, rate = DESIGNS[design]
    standin, name = getattr(layouts, design)(), rails[2][1][0].removesuffix(":1")
    [nic] = (nic for nic in standin.layout if nic.name == name)
    half = {"members": (200, 0)} if nic.members else {"rate": nic.rate // 2}
    cluster.gb_s = lambda test: HEALTHY * rate
    cluster.of(standin, c=changed(standin, name, **half)).bench.fails()
    assert ("c", "port-rate") in cluster.left_out()
    assert cluster.bench.results["bad_nodes"] == ["c"] and name in cluster.bench.told


def test_a_bond_that_uses_one_member_is_slow(cluster):
    cluster.gb_s = lambda test: 22.9
    cluster.of(layouts.bonded()).bench.fails()
    assert cluster.statuses == {"slow"}


def test_the_ports_on_no_rail_are_told(cluster):
    cluster.of(layouts.infiniband()).bench.passes()
    coverage = " ".join(cluster.bench.results["coverage"])
    assert "cross 8 of 10 NICs and 8 of 8 GPUs" in coverage and ": mlx5_0:1, mlx5_9:1." in coverage


def test_rails_follow_the_pci_bus_where_the_topology_is_unreadable(cluster):
    fails = '[ "$1" != topo ] || { echo "Failed to run topology matrix"; exit 255; }'
    cluster.of(replace(layouts.infiniband(), instead=fails)).bench.passes()
    assert [[rail["nic"]] for rail in cluster.rails("a")] == [
        p for _, p in DESIGNS["infiniband"][0]
    ]
    assert cluster.bench.level("gpu-nic", "a") == "warn"


@pytest.mark.parametrize("traits", [{}, {"rate": 0}, {"is_open": False}], ids=str)
def test_a_lost_port_is_no_pass_and_shifts_no_other_rail(cluster, traits):
    standin = layouts.infiniband()
    bench = cluster.of(standin, c=changed(standin, "mlx5_7", **traits)).bench
    bench.fails(checks={"port-down": "waive"})
    nics = [[rail["nic"] for rail in cluster.rails(node)] for node in "ac"]
    assert nics[1] == [*nics[0][:6], None, nics[0][7]]
    [finding] = bench.results["findings"]
    assert (finding["nodes"], finding["rails"]) == (["c"], [6])
    assert (bench.results["status"], bench.results["bad_nodes"]) == ("error", [])


def test_a_rail_that_is_down_on_all_nodes_is_no_pass_unless_it_is_spare(cluster):
    bench = cluster.of(changed(layouts.roce_16(), "mlx5_4", rate=0)).bench
    cluster.gb_s = lambda test: 24
    assert "rail 3 of a" in bench.fails() + bench.told
    bench.passes(checks={"port-unused": "waive"})
    assert len(cluster.rails("a")) == 15


def test_uncabled_second_ports_are_no_rails(cluster):
    standin = layouts.roce_16()
    for number in range(2, 17, 2):
        standin = changed(standin, f"mlx5_{number}", rate=0)
    cluster.gb_s = lambda test: 24
    cluster.of(standin).bench.passes()
    assert len(cluster.rails("a")) == 8


@pytest.mark.parametrize("traits", [{"board": "MT_0000000970"}, {"switch": None}], ids=str)
def test_a_card_of_another_model_or_in_a_far_slot_is_still_a_rail(cluster, traits):
    cluster.of(changed(layouts.infiniband(), "mlx5_3", **traits)).bench.passes()
    assert sorted(rail["nic"] for rail in cluster.rails("a")) == [
        f"mlx5_{n}:1" for n in range(1, 9)
    ]


def test_a_storage_card_on_a_gpus_switch_is_no_rail(cluster):
    standin = changed(layouts.infiniband(), "mlx5_9", switch=7, board="MT_0000000225")
    cluster.of(standin).bench.passes()
    assert "mlx5_9:1" not in [rail["nic"] for rail in cluster.rails("a")]


def test_a_job_with_some_gpus_leaves_the_other_sockets_ports_alone(tmp_path_factory):
    facts = layouts.survey(layouts.gb200(), tmp_path_factory)
    del facts["gpus"]["devices"][2:]
    ports = Layout(facts["gpus"], facts["stack"]).compute_ports
    assert [port["device"] for port in ports] == ["ibp3s0", "ibP2p3s0"]


def test_a_lone_nic_is_the_fabric_though_it_has_the_default_route(cluster):
    lone = Nic("mlx5_0", "0000:40:00.0", link_layer="Ethernet", has_default_route=True)
    cluster.of(replace(layouts.l40s(), gpus=2, layout=[lone])).bench.passes()
    assert [rail["nic"] for rail in cluster.rails("a")] == ["mlx5_0:1"] * 2


@pytest.mark.parametrize(
    ("traits", "cause"), [({"rate": 0}, "no compute port is active"), ({"is_open": False}, "open")]
)
def test_the_management_nic_does_not_stand_in_for_a_fabric(cluster, traits, cause):
    standin = layouts.infiniband()
    for number in range(1, 9):
        standin = changed(standin, f"mlx5_{number}", **traits)
    bench = cluster.of(standin).bench
    bench.fails()
    assert cause in bench.told and "nixlops_expect_rdma=false" in bench.told
    assert (bench.results["tests"], bench.results["bad_nodes"]) == ([], [])


def test_ports_that_the_worker_cannot_open_make_tcp_no_fall_back(cluster):
    standin = layouts.infiniband()
    standin.layout = [replace(nic, is_open=False) for nic in standin.layout]
    bench = cluster.of(standin).bench
    bench.fleet.outcome = lambda test: {"gb_s": 12, "protocol": "zero-copy | tcp/eth0"}
    bench.passes(expected_gb_s=12.5)
    assert cluster.rails("a") is None and bench.level("rdma", "a") == "warn"


@pytest.mark.parametrize(
    "given",
    [
        {"rails": "none"},
        {"expect_rdma": False},
        {"env": {"UCX_TLS": "tcp,cuda_copy"}},
        {"env": {"UCX_NET_DEVICES": "eth0"}},
        {"env": {"CUDA_VISIBLE_DEVICES": "3"}},
        {"options": {"device_list": "mlx5_1"}},
        {"options": {"enable_vmm": True}},
        {"suite": [{"backend": "POSIX"}]},
    ],
    ids=str,
)
def test_whoever_chooses_a_path_gets_no_rails(cluster, given):
    cluster.of(layouts.infiniband()).bench.passes("preflight", **given)
    assert cluster.rails("a") is None


@pytest.mark.parametrize(
    ("devices", "numbers"), [("mlx5_9:1,mlx5_1:1", {1, 9}), ("^mlx5_1:1", {*range(2, 9)})]
)
def test_the_ports_given_to_ucx_are_the_rails(cluster, devices, numbers):
    cluster.of(layouts.infiniband()).bench.passes("preflight", env={"UCX_NET_DEVICES": devices})
    assert {rail["nic"] for rail in cluster.rails("a")} == {f"mlx5_{n}:1" for n in numbers}


@pytest.mark.parametrize("has_counters", [True, False])
def test_efa_is_tested_with_libfabric(cluster, has_counters):
    cluster.has_counters = has_counters
    cluster.of(layouts.efa()).bench.passes()
    for case in cluster.plan["cases"]:
        assert (case["options"]["backend"], case["env"]["FI_PROVIDER"]) == ("LIBFABRIC", "efa")
    assert cluster.expected == {50}


def test_a_backend_that_the_user_names_stays_on_efa(cluster):
    cluster.of(layouts.efa()).bench.passes("preflight", options={"backend": "UCX"})
    assert {case["options"]["backend"] for case in cluster.plan["cases"]} == {"UCX"}


def test_efa_that_outruns_its_reported_rate_is_not_judged_and_not_blamed(cluster):
    cluster.gb_s = lambda test: 95
    bench = cluster.of(layouts.efa()).bench
    bench.fails()
    assert "not judged" in bench.told and cluster.statuses == {"pass"}


@pytest.mark.parametrize("engine", ["auto", "probe"])
@pytest.mark.parametrize("vendor", ["0x1d0f", "0x14e4"])
def test_the_probe_is_refused_on_nics_that_its_wheel_cannot_drive(cluster, engine, vendor):
    standin = layouts.efa()
    standin.layout = [replace(nic, vendor=vendor) for nic in standin.layout]
    bench = cluster.of(standin).bench
    for facts in bench.fleet.facts.values():
        facts["nixlbench"] = plans.node("")["facts"]["nixlbench"]
    bench.fails(engine=engine)
    assert "the probe cannot drive rdmap64s0" in bench.told and "put nixlbench" in bench.told
    assert (bench.results["tests"], bench.results["bad_nodes"]) == ([], [])
    bench.passes("preflight", engine=engine, expect_rdma=False)


def _with_links(standin, buses, slots=False, **trained):
    links = {f"0000:{bus:02x}:00.0": trained for bus in buses}
    return replace(standin, pcie=links, slots=links if slots else {})


@pytest.mark.parametrize("buses", [range(0x41, 0x49), range(0x1A, 0x22)], ids=["NICs", "GPUs"])
def test_a_slot_of_pcie_4_bounds_the_expected_rate(cluster, buses):
    cluster.gb_s = lambda test: 25
    cluster.of(_with_links(layouts.infiniband(), buses, True, gt_s=16, max_gt_s=16)).bench.passes()
    assert cluster.expected == {26.8}


def test_an_idle_gpu_and_a_switchs_uplink_do_not_bound_it(cluster):
    standin = _with_links(layouts.infiniband(), [*range(0x1A, 0x22), *range(0xE0, 0xE8)], gt_s=2.5)
    standin.pcie |= {key: {"gt_s": 16} for key in standin.pcie if key > "0000:e"}
    cluster.of(standin).bench.passes(checks={"pcie-link": "warn"})
    assert cluster.expected == {50}
    cluster.gb_s = lambda test: 25
    host_memory = {"initiator_seg_type": "DRAM", "target_seg_type": "DRAM"}
    cluster.bench.passes(checks={"pcie-link": "warn"}, options=host_memory)
    assert cluster.expected == {26.8}


@pytest.mark.parametrize(
    ("bus", "trained", "evidence"),
    [
        (0x43, {"width": 8}, "mlx5_3:1 has x8 at 32 GT/s, and x16 on other nodes"),
        (0x43, {"gt_s": 16}, "mlx5_3:1 has x16 at 16 GT/s: 27 GB/s, where its port needs 50"),
        (
            0x1C,
            {"width": 8, "gt_s": 2.5},
            "GPU 0000:1c:00.0 has x8 at 32 GT/s, and x16 on other nodes",
        ),
        (0xE2, {"width": 4}, "the link 0000:e2:00 above mlx5_3:1 has x4"),
    ],
)
def test_a_link_that_has_trained_low_is_named(cluster, bus, trained, evidence):
    standin = layouts.infiniband()
    cluster.of(standin, c=_with_links(standin, [bus], **trained)).bench.fails()
    assert cluster.left_out() == {("c", "pcie-link")} and evidence in cluster.bench.told
    assert cluster.bench.results["bad_nodes"] == ["c"]


@pytest.mark.parametrize("buses", [range(0x41, 0x49), range(0x1A, 0x22)], ids=["NICs", "GPUs"])
def test_links_that_have_trained_low_on_all_nodes_fail_and_drain_nobody(cluster, buses):
    cluster.of(_with_links(layouts.infiniband(), buses, width=8)).bench.fails()
    assert cluster.left_out() == {(node, "pcie-link") for node in "abcd"}
    assert cluster.bench.results["bad_nodes"] == []


@pytest.mark.parametrize(
    ("lanes", "rate"),
    [
        ("72% on rc_mlx5/mlx5_1:1/path0 and 28% on rc_mlx5/mlx5_3:1/path0", 34.7),
        ("50% on rc_mlx5/mlx5_1:1 and 50% on rc_mlx5/mlx5_3:1", 50),
    ],
)
def test_uneven_lanes_bound_the_expected_rate(cluster, lanes, rate):
    bench = cluster.of(layouts.roce_16()).bench
    bench.fleet.outcome = lambda test: {"gb_s": HEALTHY * rate, "protocol": f"zero-copy | {lanes}"}
    bench.passes(rails="none")
    assert cluster.expected == {rate}


def test_two_nics_share_their_gpus_link(cluster):
    bench = cluster.of(layouts.bonded()).bench
    lanes = "zero-copy | 50% on rc_mlx5/mlx5_bond_1:1 and 50% on rc_mlx5/mlx5_bond_2:1"
    bench.fleet.outcome = lambda test: {"gb_s": 51, "protocol": lanes}
    bench.passes(rails="none")
    assert cluster.expected == {53.6}


def test_a_run_without_rails_is_resumed_without_rails(cluster):
    bench = cluster.of(layouts.infiniband()).bench
    bench.fleet.outcome = lambda test: {"protocol": "zero-copy | rc_mlx5/mlx5_1:1"}
    bench.variables["nixlops_rails"] = "none"
    bench.passes(run_id="before")
    del bench.variables["nixlops_rails"]
    bench.passes(resume="before")
    assert cluster.rails("a") is None
