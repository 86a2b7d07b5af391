"""Whole runs on stand-ins for GB200 trays, whose transfers go where a test arranges."""

import json
from dataclasses import replace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.containers.worker import device_options
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.nvlink import MNNVL
from support import layouts, plans
from support.gpu_node import write
from support.layouts import CHANNEL, DAEMON, nvl72

NVLINK = {"protocol": "zero-copy | cuda_ipc/cuda", "gb_s": 560}
OVER_NIC = {"protocol": "zero-copy | rc_mlx5/ibp3s0:1", "gb_s": 47.5}
READ, WRITE = (f"0{n}-ucx-{way}-vram-vram-nvlink5" for n, way in ((3, "read"), (4, "write")))
NO_CHANNEL = "CUDA Driver: Failed to create allocation (Error code: 800 - operation not permitted)"


class Rack:
    """Four nodes. `over_nvlink` gives what differs from a healthy test of that kind."""

    def __init__(self, bench, folders):
        self.bench, self._folders = bench, folders
        self.over_nvlink = lambda test: {}
        del bench.variables["nixlops_suite"], bench.variables["nixlops_expected_gb_s"]
        bench.variables["nixlops_gpus"] = "auto"
        bench.fleet.outcome = self._outcome
        self.of(nvl72())

    def of(self, standin, **odd):
        self.bench.fleet.equip(standin, self._folders, **odd)
        return self.bench

    def _outcome(self, test):
        if test.case.get("within_clique"):
            return NVLINK | self.over_nvlink(test)
        [node] = (node for node in self.plan["nodes"] if node["name"] == test.initiator)
        return {"protocol": f"zero-copy | rc_mlx5/{node['rails'][test.rail]['nic']}"}

    @property
    def plan(self):
        return json.loads((self.bench.latest / "plan.json").read_text())

    @property
    def twins(self):
        return [case for case in self.plan["cases"] if case.get("within_clique")]

    def tests(self, nvlink=True):
        return [t for t in self.bench.results["tests"] if ("nvlink" in t["case"]) == nvlink]

    def pairs(self, nvlink=True):
        return {"".join(sorted([t["initiator"], t["target"]])) for t in self.tests(nvlink)}

    def statuses(self, nvlink=True):
        return {test["status"] for test in self.tests(nvlink)}

    def advice(self):
        return " ".join(str(finding["next_step"]) for finding in self.bench.results["findings"])

    def warned(self, check):
        return {c["node"] for c in self.bench.checks if (c["id"], c["level"]) == (check, "warn")}


@pytest.fixture
def rack(fake, tmp_path_factory):
    return Rack(fake, tmp_path_factory)


@pytest.mark.parametrize("other", [nvl72(2), nvl72(cluster=layouts.RACK.replace("7a", "8b"))])
def test_nvlink_is_tested_within_cliques_and_the_nics_everywhere(rack, other):
    rack.of(nvl72(), c=other, d=other).passes()
    assert rack.pairs() == {"ab", "cd"} and len(rack.pairs(nvlink=False)) == 6
    assert {(test["case"], test["rail"]) for test in rack.tests()} == {
        (case, rail) for case in (READ, WRITE) for rail in range(4)
    }
    assert [case["env"] for case in rack.plan["cases"]] == [{MNNVL: way} for way in "nnyy"]
    assert [case["effective"]["enable_vmm"] for case in rack.plan["cases"]] == [0, 0, 1, 1]
    assert rack.statuses() == rack.statuses(nvlink=False) == {"pass"}
    assert rack.bench.results["speed_is_judged"]


@pytest.mark.parametrize("gb_s", [440, 746])
def test_a_rate_for_the_nics_is_not_held_against_nvlink(rack, gb_s):
    rack.over_nvlink = lambda test: {"gb_s": gb_s}
    rack.bench.passes(expected_gb_s=50, pairs="ring")
    assert rack.statuses() == {"pass"}
    assert {round(test["speed"]["expected_gb_s"]) for test in rack.tests()} == {476}


@pytest.mark.parametrize(
    "standin",
    [
        replace(layouts.infiniband(), cluster=layouts.RACK, clique=1, files=layouts.IMEX),
        layouts.gb200(),
        nvl72("N/A", "N/A"),
    ],
    ids=["HGX", "all zero", "N/A"],
)
def test_nodes_without_a_clique_are_tested_as_ever(rack, standin):
    bench = rack.of(standin)
    bench.passes("preflight")
    assert [case["env"] for case in rack.plan["cases"]] == [{}, {}]
    assert not any("clique" in node for node in rack.plan["nodes"]) and not rack.warned("clique")
    assert "nixlops_nvlink is true, but no two of a, b" in bench.fails("preflight", nvlink=True)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"options": {"enable_vmm": True}}, "chooses its own path with enable_vmm"),
        ({"options": {"target_seg_type": "DRAM"}}, "no test uses UCX from VRAM to VRAM"),
        ({"pairs": [["a", "c"]]}, "no pair of nixlops_pairs"),
    ],
)
def test_settings_that_leave_no_such_test_are_refused_only_if_it_is_asked_for(rack, given, cause):
    bench = rack.of(nvl72(), c=nvl72(2), d=nvl72(2))
    bench.passes("preflight", **given)
    assert rack.twins == []
    assert cause in bench.fails("preflight", nvlink=True, **given)


@pytest.mark.parametrize("given", [{"nvlink": False}, {"options": {"enable_vmm": True}}])
def test_whoever_opts_out_keeps_the_environment(rack, given):
    rack.bench.passes("preflight", **given)
    assert [case["env"] for case in rack.plan["cases"]] == [{}, {}]


@pytest.mark.parametrize(
    ("transports", "allowed"),
    [
        ("rc,cuda_copy", "rc,cuda_copy,cuda_ipc"),
        ("^cuda_ipc,tcp", "^tcp"),
        ("^cuda_ipc", "all"),
        ("rc,cuda", None),
    ],
)
def test_cuda_ipc_is_allowed_for_those_tests_alone(rack, transports, allowed):
    rack.bench.passes("preflight", env={"UCX_TLS": transports})
    assert [case["env"].get("UCX_TLS") for case in rack.plan["cases"]] == [None] * 2 + [allowed] * 2


def test_buffers_of_fabric_memory_are_whole_granules(rack):
    rack.bench.passes("preflight", suite="ci")
    assert [case["options"]["total_buffer_size"] for case in rack.twins] == [78 << 20] * 2


def test_the_probe_gets_the_same_cases(tmp_path_factory):
    facts = layouts.survey(nvl72(), tmp_path_factory)
    nodes = {name: plans.node(name) for name in "ab"}
    for node in nodes.values():
        node["facts"] |= facts
    plan = plans.plan_for(nodes)
    assert plan["engine"] == "probe"
    assert [case["name"] for case in plan["cases"] if case["effective"]["enable_vmm"]] == [
        READ,
        WRITE,
    ]


def test_on_efa_ucx_carries_them(rack):
    standin = replace(layouts.efa(), model="NVIDIA GB200", cluster=layouts.RACK, files=layouts.IMEX)
    rack.of(standin).passes("preflight")
    backends = [case["options"]["backend"] for case in rack.plan["cases"]]
    assert backends == ["LIBFABRIC", "LIBFABRIC", "UCX", "UCX"]


def test_hopper_is_held_against_its_own_generation(rack):
    rack.over_nvlink = lambda test: {"gb_s": 300}
    rack.of(replace(nvl72(), model="NVIDIA GH200 480GB")).passes(pairs="ring")
    assert {round(test["speed"]["expected_gb_s"]) for test in rack.tests()} == {283}


def test_a_whole_slow_clique_fails_and_drains_nobody(rack):
    rack.over_nvlink = lambda test: {"gb_s": 300}
    rack.bench.fails(pairs="ring")
    results = rack.bench.results
    assert (results["status"], results["bad_nodes"]) == ("fail", [])
    assert (rack.statuses(), rack.statuses(nvlink=False)) == ({"slow"}, {"pass"})


@pytest.mark.parametrize(
    ("outcome", "reason"),
    [
        (OVER_NIC, "fell back from NVLink to the NIC (rc_mlx5 on ibp3s0:1)"),
        ({"protocol": "software emulation | tcp/eth0", "gb_s": 0.4}, "from NVLink to TCP"),
        ({"protocol": None, "traffic": {"ibp3s0:1": 1 << 40}}, "from NVLink to the NIC"),
        ({"protocol": None}, "nothing shows that the data crossed NVLink"),
        ({"said": [NO_CHANNEL, ""], "exit_codes": (1, 0)}, "Failed to create allocation"),
    ],
)
@pytest.mark.parametrize("given", [{}, {"judge_speed": False}])
def test_any_other_path_fails_and_says_what_to_check(rack, outcome, reason, given):
    rack.over_nvlink = lambda test: outcome
    rack.bench.fails(pairs="ring", **given)
    results = rack.bench.results
    assert (results["status"], results["bad_nodes"], rack.statuses()) == ("fail", [], {"failed"})
    assert reason in rack.tests()[0]["reasons"][0]
    assert "imex" in rack.advice().lower() and "channel" in rack.advice()


@pytest.mark.parametrize("outcome", [OVER_NIC, {"gb_s": 300}])
def test_a_node_that_alone_falls_back_or_is_slow_is_drained(rack, outcome):
    rack.over_nvlink = lambda test: outcome if "c" in test.nodes else {}
    rack.bench.fails()
    assert rack.bench.results["bad_nodes"] == ["c"]


def test_a_node_that_alone_lacks_a_channel_is_named_first_and_not_drained(rack):
    refused = {"said": [NO_CHANNEL, ""], "exit_codes": (1, 0)}
    rack.over_nvlink = lambda test: refused if "c" in test.nodes else {}
    rack.of(nvl72(), c=nvl72(files=DAEMON)).fails()
    assert rack.warned("imex") == {"c"} and rack.bench.results["bad_nodes"] == []
    assert ["c"] in [f["nodes"] for f in rack.bench.results["findings"] if f["kind"] == "node"]
    assert rack.statuses(nvlink=False) == {"pass"}


@pytest.mark.parametrize(
    ("files", "lack"), [(DAEMON, "can open no IMEX channel"), (CHANNEL, "nvidia-imex does not run")]
)
def test_where_imex_is_not_set_up_the_nics_are_tested_and_the_verdict_says_so(rack, files, lack):
    bench = rack.of(nvl72(files=files))
    bench.passes(pairs="ring")
    assert (rack.statuses(), rack.statuses(nvlink=False)) == ({"skipped"}, {"pass"})
    assert lack in rack.tests()[0]["reasons"][0]
    assert "imex on a, b, c and 1 more" in " ".join(bench.results["coverage"])
    assert lack in bench.fails("preflight", nvlink=True)
    bench.passes("preflight", nvlink=True, checks={"imex": "waive"})
    assert [case["skip"] for case in rack.twins] == [None, None]


def test_a_node_that_has_left_its_clique_is_named(rack):
    rack.of(nvl72(), d=nvl72(32766)).passes()
    assert rack.warned("clique") == {"d"} and rack.pairs() == {"ab", "ac", "bc"}


def test_a_suspect_meets_its_own_clique(rack):
    bench = rack.of(nvl72(), c=nvl72(2), d=nvl72(2))
    rack.over_nvlink = lambda test: OVER_NIC if "d" in test.nodes else {}
    bench.fails(retests=0)
    bench.fails(pairs="suspects")
    assert {t["status"] for t in rack.tests() if t["target"] == "d"} == {"failed"}


def test_a_baseline_without_nvlink_serves_for_the_nics(rack):
    bench = rack.bench
    bench.variables["nixlops_pairs"] = "ring"
    bench.passes(nvlink=False, run_id="before")
    bench.passes(baseline="before", run_id="with")
    assert {test["speed"]["baseline_gb_s"] for test in rack.tests(nvlink=False)} == {47.5}
    assert {test["speed"]["baseline_gb_s"] for test in rack.tests()} == {None}
    bench.passes(baseline="with", env={"UCX_TLS": "rc,cuda_copy"})
    assert {test["speed"]["baseline_gb_s"] for test in rack.tests()} == {560}
    assert f"has the case {READ}" in rack.of(nvl72(files={})).fails(baseline="with")


def test_a_container_with_gpus_gets_the_first_channel_that_opens(tmp_path):
    folder = tmp_path / "nvidia-caps-imex-channels"
    write(folder, {"channel2": "", "channel10": ""})
    (folder / "channel1").symlink_to("gone")
    assert device_options(True, [], tmp_path)["devices"] == [
        f"{folder}/channel2:{folder}/channel2:rwm"
    ]
    assert "devices" not in device_options(False, [], tmp_path)
