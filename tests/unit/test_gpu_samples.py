"""Real output of GPU nodes, against the readings in its SOURCES.tsv."""

import csv
import json
import shutil
import tomllib

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.commands import Finished
from ansible_collections.nixlops.bench.plugins.module_utils.facts import gpus, rdma, smi
from ansible_collections.nixlops.bench.plugins.module_utils.toolkit import settings
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.layout import Layout
from support.runs import ROOT
from support.runtimes import Bare, apply, load

from nixlops import NixlopsError

SAMPLES = ROOT.parent / "shared/samples/gpu-node"
if not SAMPLES.is_dir():
    pytest.skip("the optional samples of GPU nodes are not there", allow_module_level=True)


def text(name):
    return (SAMPLES / name).read_text()


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copyfile(SAMPLES / name, tmp_path / name)


@pytest.mark.parametrize(
    ("name", "profiles"),
    [
        ("quadro-plain", [[], []]),
        ("a100-mig-mixed", [["1g.20gb"] * 4, [], [], []]),
        ("h200-mig-compute-instances", [["1c.3g.71gb", "2c.3g.71gb", "2g.35gb", *["1g.18gb"] * 2]]),
        ("gh200-mig", [["3g.48gb", "2g.24gb", "1g.24gb"]]),
    ],
)
def test_lists(name, profiles):
    assert [gpu["mig"] for gpu in smi.read_list(text(f"smi-L-{name}.txt"))] == profiles


def test_a_mismatch():
    found = gpus.read_query(Finished(18, text("smi-error-version-mismatch.txt"), ""))
    assert found["fault"] == "mismatch" and "550.144" in found["error"]


def test_versions_of_driver_610():
    assert smi.read_versions(text("smi-version-610.txt")) == {"driver": "610.57.04", "cuda": "13.3"}


@pytest.mark.parametrize(
    ("name", "between_gpus", "nic_count", "numa", "cpus"),
    [
        ("1gpu-ansi", set(), 0, ["0"], "0-23"),
        ("2gpu-tabs", {"PHB"}, 0, ["0"] * 2, "0-63"),
        ("4gpu-4nic", {"NODE", "SYS"}, 4, list("0011"), "0-31"),
        ("8gpu-nvswitch", {"NV18"}, 0, list("00001111"), "0-51,104-155"),
        ("2gpu-8nic-blank-affinity", {"NV12"}, 8, [None] * 2, None),
    ],
)
def test_topologies(name, between_gpus, nic_count, numa, cpus):
    found = smi.read_topology(text(f"topo-{name}.txt"))
    links = found["links"]
    assert {links[a][b] for a in links for b in links if a != b} == between_gpus
    assert len(found["nics"]) == nic_count
    assert [gpu["numa"] for gpu in found["affinity"].values()] == numa
    assert found["affinity"]["GPU0"] == {"cpus": cpus, "numa": numa[0], "gpu_numa_id": None}


@pytest.mark.parametrize(
    ("name", "rails"),
    [
        ("4gpu-4nic", [(n, f"mlx5_{n}") for n in range(4)]),
        ("2gpu-8nic-blank-affinity", [(0, "NIC6"), (1, "NIC7")]),
    ],
)
def test_rails(name, rails):
    topology = smi.read_topology(text(f"topo-{name}.txt"))
    ports = [
        {"name": f"{nic}:1", "device": nic, "state": "ACTIVE", "rate_gbit_s": 200}
        for nic in topology["nics"]
    ]
    devices = [{"uuid": gpu} for gpu in topology["links"]]
    layout = Layout({"devices": devices}, {"topology": topology, "ports": ports, "gpu_details": []})
    assert [(gpu, port["device"]) for gpu, port in layout.pairs(layout.compute_ports)] == rails


def test_queries():
    header, _, rows = text("query-gpu-h200-mig-all-fields.csv").partition("\n")
    [gpu] = smi.read_table(rows, next(csv.reader([header], skipinitialspace=True)))
    wanted = {
        "driver_version": "590.48.01",
        "memory.total [MiB]": "143771 MiB",
        "compute_cap": "9.0",
        "mig.mode.current": "Enabled",
        "utilization.gpu [%]": None,
        "fabric.state": "Completed",
        "fabric.status": "Success",
    }
    assert gpu.items() > wanted.items()
    unified = smi.read_table(text("query-gpu-gb10-na.csv"), ["used", "total", "utilization"])
    assert unified == [{"used": None, "total": None, "utilization": "0"}]


def test_a_report():
    versions, [gpu] = smi.read_report(text("smi-qx-a100.xml"))
    assert versions == {"driver": "570.148.08", "cuda": "12.8"}
    wanted = {"name": "NVIDIA A100-SXM4-40GB", "minor": "0", "mig_mode": "Disabled"}
    assert gpu.items() > {**wanted, "fabric_state": None, "recovery": None}.items()


def test_rdma_ports():
    roce = rdma.read_devinfo(text("ibv_devinfo-roce-all-down.txt"))
    found = [(port["name"], port["state"], port["link_layer"]) for port in roce]
    assert found == [(f"mlx5_{n}:1", "DOWN", "Ethernet") for n in range(4)]
    [efa] = rdma.read_devinfo(text("ibv_devinfo-efa.txt"))
    assert (efa["state"], efa["kind"]) == ("ACTIVE", "EFA")


def test_daemon_json(copy):
    broken, empty = copy("daemon-stray-brace.json"), copy("daemon-empty.json")
    with pytest.raises(NixlopsError, match="line 3: not valid JSON: Extra data"):
        apply("docker", broken)
    assert broken.read_bytes() == (SAMPLES / broken.name).read_bytes()
    assert load("docker", empty).reading()["runtimes"] == []
    apply("docker", empty)
    assert list(json.loads(empty.read_text())) == ["runtimes"]


def test_containerd_without_cri(copy):
    path = copy("containerd-cri-disabled.toml")
    found = load("containerd", path)
    assert (found.version, found.reading()["runtimes"]) == (1, [])
    assert "CRI plugin is disabled" in apply("containerd", path)["notes"][0]
    assert path.read_text().startswith(text(path.name))
    assert "nvidia" in tomllib.loads(path.read_text())["plugins"]["cri"]["containerd"]["runtimes"]


def test_containerd_with_nvidia_alone(copy):
    path = copy("containerd-v2-nvidia-only.toml")
    found = load("containerd", path)
    reading = found.reading()
    assert (found.version, len(found.files)) == (2, 1)
    assert (reading["runtimes"], reading["default"]) == (["nvidia"], "nvidia")
    assert found.cri()["containerd"]["runtimes"]["nvidia"]["options"]["SystemdCgroup"] is True
    assert not apply("containerd", path, set_as_default=True)["changed"]


def test_commented_keys_are_unset_and_a_new_one_lands_in_its_table(copy, tmp_path):
    path = copy("nvidia-container-runtime-commented.toml")
    wanted = {
        settings.VOLUME_MOUNTS: True,
        "nvidia-container-cli.no-cgroups": False,
        "nvidia-container-runtime.mode": "auto",
    }
    assert settings.differing(settings.edited(Bare(tmp_path), path, {}), wanted) == list(wanted)
    edited = settings.edited(Bare(tmp_path), path, wanted).text
    data = tomllib.loads(edited)
    assert (data[settings.VOLUME_MOUNTS], data["nvidia-container-runtime"]) == (
        True,
        {"mode": "auto"},
    )
    assert set(text(path.name).splitlines()) < set(edited.splitlines())
