"""From a stand-in node's files, through the facts, to the checks."""

import os
import resource
from dataclasses import replace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.facts import stack
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.plugin_utils.checks import judge
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.checks import Check
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.node import CudaNeed, Node
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.ports import line_rate
from ansible_collections.nixlops.bench.plugins.plugin_utils.phases.checking import engine_cuda
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.checks import checks_text
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.preflight import ADJUSTABLE
from support import plans
from support.gpu_node import MISMATCH, GpuNode, Nic, link, uuid, write
from support.runs import ROOT

from nixlops import NixlopsError

UNLIMITED = {"proc/self/status": "CapEff:\t0000000000004000\n"}
NVSWITCH = {"sys/bus/pci/devices/s/vendor": "0x10de", "sys/bus/pci/devices/s/class": "0x068000"}
SPEC = '{"kind": "nvidia.com/gpu", "devices": [{"name": "%s"}], "mounts": [{"hostPath": "%s"}]}'
MANAGED = NVSWITCH | {"proc/7/comm": "nv-fabricmanage\n"}
VIRTUAL = {"proc/cpuinfo": "flags : fpu hypervisor"}
REMAP = "<remapped_rows><remapped_row_%s>Yes</remapped_row_%s></remapped_rows>"
HEALTH = "<fabric><health>%s</health></fabric>"
GPU, NIC = "0000:1a:00.0", "0000:40:00.0"
TOPO = "usr/share/nvidia-smi/topo -m"
FAULTS = ROOT.parent / "shared/samples/faults"
LOST = "echo 'Unable to determine the device handle for GPU%s'"


@pytest.fixture
def node(tmp_path_factory, monkeypatch):
    monkeypatch.setattr(resource, "getrlimit", lambda kind: (8 << 20, 8 << 20))
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    monkeypatch.setattr(f"{Machine.__module__}._SYSTEM_PATH", "")

    def make(name="a", expected=None, in_pod=False, then=lambda root: None, timeout=30, **traits):
        root = tmp_path_factory.mktemp(name)
        standin = GpuNode(**{**traits, "files": UNLIMITED | traits.get("files", {})})
        machine = Machine({"PATH": str(standin.install(root))}, root)
        then(root)
        found = stack.survey(machine, True, timeout, [])
        wanted = {"gpus": None, "cuda": None, "levels": {}, "repairs": [], **(expected or {})}
        return Node(name, found["gpus"], found["stack"], wanted, CudaNeed("13.0", "it"), in_pod)

    return make


def findings(*fleet):
    checks = judge.hosts(fleet) + judge.workers(fleet)
    assert all(c.id in ADJUSTABLE and c.message and (c.fix or c.level == "pass") for c in checks)
    return {(c.node, c.id): c.level for c in checks if c.level != "pass"}


def test_a_healthy_fleet_passes_every_check_that_applies(node):
    fleet = [node(name) for name in "abc"]
    checks = judge.hosts(fleet) + judge.workers(fleet)
    assert {check.level for check in checks} == {"pass"}
    shown = {check.id: check.message for check in checks}
    assert shown["nvidia-smi"] == "8 x NVIDIA H100 80GB HBM3"
    assert (shown["rdma"], shown["gpudirect"]) == ("8 x 400 Gb/s InfiniBand", "DMA-BUF")
    assert shown["acs"] == "none of 16 switch ports redirects"
    rows = checks_text(checks, 3).splitlines()[1:]
    assert len(rows) == len(shown) and all(" all 3 " in row for row in rows)


@pytest.mark.parametrize(
    ("traits", "check", "level"),
    [
        ({"instead": MISMATCH}, "driver-library", "fail"),
        (
            {"files": {"proc/driver/nvidia/version": "Open Kernel Module 575.51"}},
            "driver-library",
            "fail",
        ),
        ({"instead": LOST % " 0000:0B:00.0: Unknown Error"}, "gpu-lost", "fail"),
        ({"instead": LOST % "0000:07:00.0: GPU is lost"}, "gpu-lost", "fail"),
        ({"instead": LOST % "1: 0000:04:00.0: Unknown Error" + " >&2"}, "gpu-lost", "fail"),
        ({"instead": '[ "$1" != -L ] || ' + LOST % "1: Unknown Error"}, "gpu-lost", "fail"),
        ({"gpus": 7, "on_bus": 8}, "gpu-lost", "fail"),
        ({"files": {"sys/bus/pci/devices/0000:1b:00.0/config": b"\xff" * 4}}, "gpu-lost", "fail"),
        ({"instead": "echo 'No devices were found'; exit 6"}, "nvidia-smi", "fail"),
        ({"expected": {"gpus": 4}}, "gpu-count", "fail"),
        ({"recovery": "Reset"}, "gpu-recovery", "fail"),
        ({"report": REMAP % ("pending", "pending")}, "gpu-recovery", "fail"),
        ({"report": REMAP % ("failure", "failure")}, "gpu-recovery", "fail"),
        ({"report": HEALTH % "<summary>Unhealthy</summary>"}, "fabric-manager", "fail"),
        ({"report": HEALTH % "<route_unhealthy>True</route_unhealthy>"}, "fabric-manager", "fail"),
        ({"report": HEALTH % "<bandwidth>Degraded</bandwidth>"}, "fabric-manager", "warn"),
        ({"nvlinks": {2: 0}, "files": MANAGED}, "nvlink", "fail"),
        ({"nvlinks": dict.fromkeys(range(8), 0), "files": MANAGED}, "nvlink", "fail"),
        ({"nvlinks": {2: 0}}, "nvlink", "warn"),
        ({"pcie": {GPU: {"width": 8}}}, "pcie-link", "fail"),
        ({"pcie": {NIC: {"gt_s": 16}}}, "pcie-link", "fail"),
        ({"pcie": {NIC: {"gt_s": 16}}, "slots": {NIC: {"max_gt_s": 16}}}, "pcie-link", "warn"),
        ({"pcie": {NIC: {"gt_s": 16}}, "files": VIRTUAL}, "pcie-link", "warn"),
        ({"pcie": {NIC: {"width": 255}}}, "pcie-link", "warn"),
        ({"driver": "575.51.03", "cuda": "12.9"}, "cuda-driver", "fail"),
        ({"mig": "Enabled"}, "mig", "warn"),
        ({"fabric": "In Progress"}, "fabric-manager", "fail"),
        ({"fabric": "N/A", "files": NVSWITCH}, "fabric-manager", "fail"),
        ({"fabric": "N/A", "files": NVSWITCH | {".dockerenv": ""}}, "fabric-manager", "warn"),
        ({"cluster": "7a1f0000-0000-0000-0000-000000000001"}, "imex", "warn"),
        ({"nics": 0}, "rdma", "warn"),
        ({"rates": {3: 0}}, "port-unused", "warn"),
        ({"rates": {3: 200}}, "port-rate", "warn"),
        ({"files": {"proc/self/status": "CapEff:\t0\n"}}, "memlock", "warn"),
        ({"module": "Kernel Module"}, "gpudirect", "warn"),
        ({"files": {"proc/sys/kernel/osrelease": "5.4.0"}}, "gpudirect", "warn"),
        ({"nic_link": "SYS"}, "gpu-nic", "warn"),
        ({"acs_control": 0x1D}, "acs", "warn"),
        (
            {"files": {"sys/bus/pci/devices/0000:1a:00.0/../config": bytes(52) + b"@" * 12}},
            "acs",
            "warn",
        ),
        ({"iommu": "DMA-FQ"}, "iommu", "warn"),
        ({"files": {"etc/cdi/x.json": SPEC % (uuid(0), "/lib/gone.so")}}, "cdi-spec", "fail"),
        ({"files": {"var/run/cdi/x.json": SPEC % (uuid(9), "/sys")}}, "cdi-spec", "fail"),
    ],
)
def test_each_fault_is_found_by_its_check_alone(node, traits, check, level):
    assert findings(node(**traits)) == {("a", check): level}


@pytest.mark.parametrize(
    "traits",
    [
        {"module": "Kernel Module", "files": {"sys/module/nvidia_peermem/version": "580"}},
        {"acs_control": 0x1D, "iommu": "DMA", "files": VIRTUAL},
        {"pcie": {GPU: {"gt_s": 2.5}}},  # idle
        {
            "pcie": {GPU: {"width": 8}},
            "slots": {GPU: {"max_width": 8}},
            "rates": dict.fromkeys(range(8), 200),
        },
        {"slots": {NIC: {"max_width": 1, "max_gt_s": 2.5}}, "files": VIRTUAL},
        {"nvlinks": dict.fromkeys(range(8), 0)},
        {"report": HEALTH % "<summary>Healthy</summary>"},
        {"fabric": "N/A"},
        {"fabric": "N/A", "files": MANAGED},
        {"gpus": 1, "on_bus": 8, "in_pod": True, "expected": {"gpus": 8}},
        {"gpus": 1, "on_bus": 8, "files": {".dockerenv": ""}},
        {"driver": "535.104.05", "cuda": "13.0"},  # with an image's compatibility libraries
        {
            "files": {
                "etc/cdi/x.json": SPEC % (uuid(0), "/sys"),
                "etc/cdi/x.json.bak": SPEC % (0, 0),
            }
        },
    ],
)
def test_what_only_looks_like_a_fault_passes(node, traits):
    assert findings(node(**traits)) == {}


@pytest.mark.parametrize(
    ("traits", "checks"),
    [
        ({"instead": '[ "$1" != -q ] || exit 2'}, {"gpu-recovery", "mig", "fabric-manager"}),
        ({"instead": '[ "$1" != topo ] || { echo Failed; exit 255; }'}, {"gpu-nic", "nvlink"}),
        ({"on_bus": 0}, {"acs", "iommu", "pcie-link", "gpu-lost"}),
        ({"files": {"proc/driver/nvidia/version": ""}}, {"gpudirect"}),
        (
            {"then": lambda root: [p.unlink() for p in root.glob("sys/*/*/*/ports/1/rate")]},
            {"port-rate"},
        ),
    ],
)
def test_a_check_that_cannot_read_its_subject_says_so(node, traits, checks):
    found = [check for check in judge.hosts([node(**traits)]) if check.level != "pass"]
    assert {check.id for check in found} == checks
    assert all(c.level == "warn" and c.message.startswith("not checked") for c in found)


@pytest.mark.skipif(not FAULTS.is_dir(), reason="the optional samples of faults are not there")
@pytest.mark.parametrize(
    ("name", "check", "level"),
    [
        ("dra-626-fabric-unhealthy.xml", "fabric-manager", "fail"),
        ("gpud-80-remap-pending.xml", "gpu-recovery", "fail"),
        ("azhpc-443-nvlink-gone.topo", "nvlink", "fail"),
        ("nvsentinel-1485-topo-fails.topo", "gpu-nic", "warn"),
    ],
)
def test_reported_faults(node, name, check, level):
    text = (FAULTS / name).read_text()
    odd = (
        {"report": text}
        if name.endswith("xml")
        else {"then": lambda root: write(root, {TOPO: text})}
    )
    found = findings(node("a", gpus=2), node("b", gpus=2, **odd), node("c", gpus=2))
    assert found["b", check] == level and {name for name, _ in found} == {"b"}


def test_a_cdi_spec_that_may_not_be_read_is_not_checked(node, monkeypatch):
    access = os.access  # root may read anything
    monkeypatch.setattr(
        os,
        "access",
        lambda path, how: (".json" not in str(path) or how == os.F_OK) and access(path, how),
    )
    assert findings(node(files={"etc/cdi/x.json": ""})) == {("a", "cdi-spec"): "warn"}


def test_a_pod_counts_only_the_ports_that_it_can_open(node):
    def close(root):
        for number in range(1, 8):
            (root / f"dev/infiniband/uverbs{number}").unlink()

    pod = {"gpus": 1, "in_pod": True, "then": close, "files": {".dockerenv": ""}}
    fleet = [node(name, rates={3: 0} if name == "b" else {}, **pod) for name in "abc"]
    assert findings(*fleet) == {}
    assert findings(node(then=close)) == {("a", "rdma"): "warn"}


def test_a_rail_that_is_slow_on_every_node_warns(node):
    fleet = [node(name, rates={7: 200}) for name in "ab"]
    assert findings(*fleet) == {(name, "port-rate"): "warn" for name in "ab"}


def test_a_hanging_nvidia_smi_is_a_finding_and_is_asked_only_once(node, tmp_path):
    calls = tmp_path / "calls"

    stuck = node(instead=f"echo >> {calls}; exec /bin/sleep 600", timeout=1)
    assert findings(stuck) == {("a", "nvidia-smi"): "fail"}
    assert "did not end within 1 s" in stuck.gpus["error"]
    assert calls.read_text() == "\n"


@pytest.mark.parametrize(
    ("odd", "found"),
    [
        ({"rates": {3: 0}}, {"port-down": "fail"}),
        ({"rates": {3: 200}}, {"port-rate": "fail"}),
        ({"nvlinks": {5: 16}}, {"nvlink": "fail"}),
        ({"nvlinks": dict.fromkeys(range(8), 0)}, {"nvlink": "fail"}),
        ({"nvlinks": dict.fromkeys(range(8), 0), "mig": "Enabled"}, {"mig": "warn"}),
        ({"nics": 7}, {"fleet-ports": "warn"}),
        ({"gpus": 7}, {"fleet-gpus": "fail"}),
        ({"gpus": 1, "on_bus": 7, "in_pod": True}, {"fleet-gpus": "fail"}),
        ({"gpus": 4, "model": "NVIDIA L40S"}, {"fleet-gpus": "warn"}),
        ({"gpus": 4, "expected": {"gpus": 4}}, {}),
        ({"driver": "590.48.01"}, {"fleet-driver": "warn"}),
        ({"vbios": "96.00.74.00.01"}, {"fleet-firmware": "warn"}),
        ({"nic_firmware": "28.39.1002"}, {"fleet-firmware": "warn"}),
    ],
)
def test_the_node_that_differs_is_named_and_not_the_rest(node, odd, found):
    wanted = {("b", check): level for check, level in found.items()}
    assert findings(node("a"), node("b", **odd), node("c")) == wanted


def test_of_two_nodes_the_poorer_one_fails_and_other_differences_warn_on_both(node):
    found = findings(node("a", gpus=7, rates={0: 0, 1: 100}, driver="590.48.01"), node("b"))
    poorer = {("a", check): "fail" for check in ("fleet-gpus", "port-down", "port-rate")}
    assert found == {**poorer, ("a", "fleet-driver"): "warn", ("b", "fleet-driver"): "warn"}


def test_a_port_that_no_node_uses_only_warns(node):
    fleet = [node(name, rates={7: 0}) for name in "ab"]
    assert findings(*fleet) == {(name, "port-unused"): "warn" for name in "ab"}


def test_bonds_and_efa_are_read(node):
    def bond(root):
        write(root, {"sys/devices/virtual/net/bond0/bonding/mode": "802.3ad"})
        master = root / "sys/class/infiniband/mlx5_0/device/net/eth0/master"
        link(master, root / "sys/devices/virtual/net/bond0")

    found = node(then=bond, files={"sys/class/infiniband/mlx5_1/device/vendor": "0x1d0f\n"})
    assert [(p["bond"], p["kind"]) for p in found.ports[:2]] == [
        ("bond0", "InfiniBand"),
        (None, "EFA"),
    ]
    assert findings(found) == {("a", "port-bond"): "warn"}


@pytest.mark.parametrize(
    ("change", "rate"),
    [
        (lambda net: None, 400),
        (lambda net: write(net, {"bond0/bonding/active_slave": "eth0p1"}), 200),
        (lambda net: (net / "eth0p0/master").unlink(), 400),  # a pod's own network hides the bond
    ],
)
def test_a_bond_has_the_rate_of_its_active_members(node, change, rate):
    bond = Nic("mlx5_bond_0", NIC, rate=200, link_layer="Ethernet", members=(200, 200))
    [port] = node(layout=[bond], then=lambda root: change(root / "sys/class/net")).ports
    assert line_rate(port) == rate


def test_a_container_runtime_without_the_toolkit_and_a_full_disk_warn(node):
    found = node()
    found.stack.update(runtimes={"docker": "26.1.5"}, free_bytes={"/tmp": 10**8})
    assert findings(found) == {("a", "toolkit"): "warn", ("a", "disk"): "warn"}


@pytest.mark.parametrize(
    ("driver", "cuda", "level"),
    [
        ("525.60.13", "12.9", "pass"),
        ("525.60.9", "12.0", "fail"),
        ("580.65.06", "12.8", "pass"),
        ("580.9", "13", "fail"),
        ("610.57.04", "14.0", "warn"),
    ],
)
def test_drivers_compare_as_numbers_where_the_ceiling_is_unknown(node, driver, cuda, level):
    found = replace(node(driver=driver, cuda="N/A"), cuda=CudaNeed(cuda, "it"))
    assert findings(found).get(("a", "cuda-driver"), "pass") == level


@pytest.mark.parametrize(
    ("engine", "wheel", "linked", "of_image", "version"),
    [
        ("probe", None, None, None, "13"),
        ("probe", "nixl-cu12 1.5.1", "13", "13.0.1", "12"),
        ("probe", "nixl 1.5.1", None, "13.0.1", "13.0.1"),
        ("nixlbench", None, "12", "12.8.1", "12.8.1"),
        ("nixlbench", "nixl-cu12 1.5.1", None, None, None),
    ],
)
def test_the_cuda_that_a_worker_needs(engine, wheel, linked, of_image, version):
    facts = plans.node("a", gpus=1, stack={"image_cuda": of_image})["facts"]
    facts["probe"]["wheel"], facts["nixlbench"]["cuda"] = wheel, linked
    need = engine_cuda(facts, engine)
    assert (need and need.version) == version


def test_levels_change_findings_and_never_a_pass(node):
    levels = plans.settings(checks="{MIG: fail, gpu_recovery: Waive, rdma: fail}").preflight.levels
    found = node(mig="Enabled", recovery="Reset", expected={"levels": levels})
    assert findings(found) == {("a", "mig"): "fail", ("a", "gpu-recovery"): "waived"}


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"checks": {"port-dwn": "waive"}}, "did you mean port-down"),
        ({"checks": {"mig": False}}, "use one of waive, warn, fail"),
        ({"checks": ["mig"]}, "must be a mapping"),
        ({"cuda_version": "cu12"}, "such as 12.8"),
        ({"smi_timeout": 0}, "from 1 to 120"),
    ],
)
def test_bad_settings_are_refused(given, message):
    with pytest.raises(NixlopsError, match=message):
        plans.settings(**given)


def test_a_nodes_text_cannot_steer_the_terminal_or_add_rows():
    table = checks_text([Check("mig", "fail", "x\x1b[2J\npass  mig", node="a")], 1)
    assert "\x1b" not in table and len(table.splitlines()) == 2


def test_every_check_is_documented():
    pages = "".join((ROOT / f"docs/{name}.md").read_text() for name in ("preflight", "toolkit"))
    assert [check for check in ADJUSTABLE if f"`{check}`" not in pages] == []
