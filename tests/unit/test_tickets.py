"""What a ticket tells a vendor of each kind of finding, and what it never tells."""

import ctypes
import gzip
import json
import re
import shlex
import shutil
import tarfile
from collections import Counter
from dataclasses import replace

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils.facts import lldp, nameplates, stack
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.ticket import reproduce
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.files import write_json
from hypothesis import given
from hypothesis import strategies as st
from support import standin_cuda, tickets
from support.gpu_node import GpuNode, Nic, uuid, vpd
from support.runs import ROOT

import nixlops
from nixlops import NixlopsError, cli

RELEASED = ROOT / "tests/fixtures/a76db35"
# Some names and addresses are parts of others.
NAMES = ["gpu-1", "gpu-1-b", "gpu-10", "kestrel.corp.example", "osprey", "merlin"]
ADDRESSES = dict(zip(NAMES, (f"198.18.0.{n}" for n in (1, 11, 111, 4, 5, 6)), strict=True))
CULPRIT = "gpu-1-b"
NICS = [Nic(f"mlx5_{n}", f"0000:4{n}:00.0", n, n) for n in range(2)]
FILES = {"proc/self/status": "CapEff:\t0000000000004000\n"}


def facts_of(number, root, **traits):
    own = {"sys/class/dmi/id/product_serial": f"CHASSIS{number}X\n"}
    own |= {"sys/class/infiniband/mlx5_1/ports/1/counters/symbol_error": "7\n"}
    standin = GpuNode(2, layout=NICS, unit=number + 1, files=FILES | own)
    machine = Machine({"PATH": str(replace(standin, **traits).install(root))}, root)
    found = stack.survey(machine, True, 30, ["/"])
    found = json.loads(json.dumps(found).replace("GPU-0000", f"GPU-{number:04d}"))
    found["system_info"]["uname"] = f"Linux host{number}x 6.8.0\n"
    heard = {"mlx5_1:1": [{"id": "aa", "name": "leaf-a", "port": f"swp{number}s0"}]}
    plates = nameplates.of(machine, found["stack"]["ports"])
    return found | {"nameplates": plates, "lldp": heard, "memory_bytes": 2 << 40}


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    return {
        name: facts_of(number, tmp_path_factory.mktemp("node")) | {"address": ADDRESSES[name]}
        for number, name in enumerate(NAMES)
    }


@pytest.fixture
def site(fake, nodes):
    """Six nodes with two GPUs and two rails. `change` gives what differs from a healthy test."""

    def outcome(test):
        return {
            "protocol": f"zero-copy | rc_mlx5/mlx5_{test.rail}:1",
            "env": {"UCX_NET_DEVICES": f"mlx5_{test.rail}:1"},
        } | fake.change(test)

    fake.hosts = {name: {} for name in NAMES}
    fake.fleet.facts.update(nodes)
    fake.fleet.outcome, fake.change = outcome, lambda test: {}
    suite = [{"start_block_size": "32MiB", "initiator_seg_type": "VRAM"}]
    fake.variables |= {"nixlops_gpus": "auto", "nixlops_load": "none", "nixlops_suite": suite}
    return fake


def slow(site, is_slow, **settings):
    site.change = lambda test: {"gb_s": 20} if is_slow(test) else {}
    site.fails(**settings)


def packed(site, **choice):
    return nixlops.ticket(output_dir=site.folder / "results", to=site.folder, **choice)


def text_of(site, **choice):
    """With single blanks."""
    return re.sub(" +", " ", tickets.unpacked(packed(site, **choice))["ticket.txt"])


def marks(number, name):
    own = [name, name.partition(".")[0], ADDRESSES[name], f"host{number}x", f"CHASSIS{number}X"]
    parts = [f"0xa088c203{number + 1:04x}0001", f"MT23{number + 1:04d}X01", f"swp{number}s0"]
    return [*own, *parts, f"1650{number + 1:06d}001", uuid(1).replace("0000", f"{number:04d}", 1)]


def assert_names_only(path, involved):
    """In any byte of the archive, its headers too."""
    whole = gzip.decompress(path.read_bytes()).decode()
    own = [mark for node in involved for mark in marks(NAMES.index(node), node)]
    for mark in sorted(own, key=len, reverse=True):
        whole = re.sub(rf"{re.escape(mark)}(?!\d|-b)", "", whole)
    others = (marks(number, name) for number, name in enumerate(NAMES) if name not in involved)
    assert [mark for each in others for mark in each if mark in whole] == []
    assert str(path.parent) not in whole


def test_a_slow_rail(site):
    slow(site, lambda test: test.initiator == CULPRIT and test.rail == 1)
    text = text_of(site)
    [(first, command), (second, _)] = tickets.commands(text.replace("\n\n ", "\n\n    "))
    assert first == CULPRIT != second
    for expected in (
        "rail 1 (mlx5_1:1) is slow to send",
        "rail 1 first figure 20 GB/s (40%)\n",
        " retest alone 20 GB/s (40%)\n",
        "healthy peers among themselves median 47.5 GB/s (47.5 to 47.5, 12 test(s))",
        f"{second} from healthy peers median 47.5",
        "its other rails median 47.5",
        "port GUID 0xa088c20300020001\n board id MT_0000000838\n part number MCX75310AAS-NEAT",
        "serial MT230002X01\n firmware 28.43.2026",
        "PCIe link x16 at 32 GT/s (of x16 at 32), then x16",
        "switch leaf-a\n switch port swp1s0\n counters before the run symbol_error 7",
        "machine not known\n serial CHASSIS1X",
        "serial 1650000002001",
    ):
        assert expected in text
    assert "mlx5_0" not in text and "may read a healthy" not in text
    words = shlex.split(command)
    assert {"UCX_NET_DEVICES=mlx5_1:1", "--op_type=WRITE", "--runtime_type=ASIO"} <= set(words)
    assert {f"--start_block_size={64 << 20}", f"--asio_address={ADDRESSES[CULPRIT]}"} <= set(words)
    assert words[words.index("taskset") :][:3] == ["taskset", "-c", "0-55"]


def test_no_byte_tells_of_other_nodes_or_of_a_secret(site):
    everyone = " ".join(f"[{m}:7]" for n, name in enumerate(NAMES) for m in marks(n, name)[:7])
    noise = f"note: {everyone} 10.9.8.7:22 fd00::7 etcd.corp:2379 {site.folder}/results/x\n"
    noise += "DB_PASS=hunter22\nlogin with hunter22\n"
    env = {"DB_PASS": "hunter22", "NIXL_PEER": "osprey,merlin,gpu-10", "UCX_TLS": "rc,cuda"}
    env |= {"NIXL_ETCD_ENDPOINTS": "etcd.corp:2379", "UCX_X": "<hidden UCX_X 1a2b>"}
    site.change = lambda test: (
        {"said": (noise, noise), "env": env} | ({"gb_s": 20} if test.initiator == CULPRIT else {})
    )
    site.fails(run_id="after-osprey-and-merlin")
    for record in site.latest.glob("logs/*/*/rank*.json"):
        stored = json.loads(record.read_text())
        write_json(record, stored | {"command": ["x", "--etcd_endpoints=http://etcd.corp:2379"]})
    path = packed(site)
    files = tickets.unpacked(path)
    ends = [node for node, _ in tickets.commands(files["ticket.txt"])]
    assert_names_only(path, ends)
    whole = gzip.decompress(path.read_bytes()).decode()
    for hidden in ("hunter22", "1a2b", "10.9.8.7", "fd00::7", "etcd.corp", "//etcd"):
        assert hidden not in whole
    log = files[f"logs/1-first-figure/{CULPRIT}-initiator-rank0.stdout"]
    assert f"[{CULPRIT}:7] [{CULPRIT}:7] [{ADDRESSES[CULPRIT]}:7]" in log and "20.000000" in log
    assert "UCX_TLS=rc,cuda" in whole and "name others: DB_PASS, NIXL_PEER, UCX_X." in whole
    with tarfile.open(path) as archive:
        assert {(m.uid, m.gid, m.uname, m.gname) for m in archive} == {(0, 0, "", "")}
        assert archive.getnames()[0].endswith("/ticket.txt")


def test_several_findings_are_listed_and_each_keeps_to_its_own_tests(site, capsys, monkeypatch):
    slow(site, lambda t: t.initiator in (CULPRIT, "gpu-1") or t.nodes == ["osprey", "merlin"])
    monkeypatch.chdir(site.folder)
    assert cli.main(["ticket"]) == 2
    listing = capsys.readouterr().err
    assert re.findall(r"(\d)\. (\w+):", listing) == [("1", "node"), ("2", "node"), ("3", "link")]
    assert cli.main(["ticket", "--finding", "3"]) == 0
    link = site.folder / capsys.readouterr().out.strip()
    assert_names_only(link, ["osprey", "merlin"])
    text = tickets.unpacked(packed(site, node=CULPRIT))["ticket.txt"]
    assert tickets.commands(text)[1][0] != "gpu-1"
    for choice in ({"node": "gpu-10"}, {"finding": 0}, {"finding": 1, "node": "osprey"}):
        with pytest.raises(NixlopsError, match=r"no such finding, only these:\n  1\. node"):
            packed(site, **choice)


def test_no_file_is_overwritten_and_the_default_is_the_last_run_with_results(site):
    with pytest.raises(NixlopsError, match="holds no run with results"):
        packed(site)
    slow(site, lambda test: test.target == CULPRIT, run_id="night")
    site.passes("preflight")
    path = packed(site)
    content = path.read_bytes()
    with pytest.raises(NixlopsError, match="exists; remove it"):
        packed(site, run="night")
    assert path.read_bytes() == content
    site.change = lambda test: {}
    site.passes()
    with pytest.raises(NixlopsError, match="has no finding"):
        packed(site)


def test_a_failing_node(site):
    failure = {
        "exit_codes": (1, 0),
        "said": ("NIXL Xfer failed with status: NIXL_ERR_BACKEND\n", ""),
    }
    site.change = lambda test: failure if test.initiator == CULPRIT else {}
    site.fails()
    path = packed(site, node=CULPRIT)
    text = tickets.unpacked(path)["ticket.txt"]
    assert "Why it failed: " in text and "NIXL_ERR_BACKEND" in text
    assert_names_only(path, [node for node, _ in tickets.commands(text)])


def test_a_slow_switch(site):
    behind = NAMES[:3]
    for name in NAMES:
        site.hosts[name]["nixlops_switch"] = "leaf-a" if name in behind else "leaf-b"
    slow(site, lambda test: (test.initiator in behind) != (test.target in behind))
    path = packed(site)
    files = tickets.unpacked(path)
    ends = [node for node, _ in tickets.commands(files["ticket.txt"])]
    assert files["ticket.txt"].startswith("NIXL transfer fault (switch)")
    assert len(set(ends) & set(behind)) == 1 and "switch port" in files["more-nodes.txt"]


def test_a_slow_cluster_names_one_pair(site):
    slow(site, lambda test: True)
    path = packed(site)
    text = tickets.unpacked(path)["ticket.txt"]
    assert "none, since the finding is of all nodes" in text and "more test(s) show it" in text
    assert_names_only(path, [node for node, _ in tickets.commands(text)])


def test_an_intermittent_node_says_that_one_try_may_pass(site):
    slow(site, lambda test: test.initiator == CULPRIT and not test.is_retest)
    text = text_of(site)
    assert "(intermittent)" in text and "comes and goes" in text
    assert "first figure 20 GB/s" in text and re.search(r"retest .* 47.5 GB/s", text)


def test_a_fabric_that_is_slow_only_under_load(site):
    slow(site, lambda test: test.pattern, load="bisection")
    text = text_of(site)
    assert "under load 20 GB/s" in text and "One pair alone may read a healthy figure" in text


def test_a_drop_against_the_baseline(site):
    site.passes(run_id="before")
    site.change = lambda test: {"gb_s": 44} if CULPRIT in test.nodes else {}
    site.fails(baseline="before", expected_gb_s=None)
    text = text_of(site)
    assert "first figure 44 GB/s" in text and "the baseline 47.5 GB/s" in text


def test_a_flap_at_full_speed(site):
    site.passes()
    [test, *_] = sorted(site.latest.glob(f"logs/*+{CULPRIT}+osprey+rail1"))
    write_json(test / f"attempt1/counters-{CULPRIT}.json", {"mlx5_1:1": {"link_downed": 2}})
    text = text_of(site)
    assert "counters that rose in it link_downed 2" in text and "watch the port's counters" in text


def test_a_fault_that_preflight_found(site, tmp_path):
    halved = facts_of(1, tmp_path / "odd", layout=[NICS[0], replace(NICS[1], rate=200)])
    site.fleet.facts[CULPRIT] = site.fleet.facts[CULPRIT] | halved
    site.fails("preflight")
    path = packed(site)
    text = re.sub(" +", " ", tickets.unpacked(path)["ticket.txt"])
    assert "mlx5_1:1 at 200 Gb/s against 400" in text and "No transfer is needed" in text
    assert "0xa088c20300020001" in text and "mlx5_0" not in text and not tickets.commands(text)
    assert_names_only(path, [CULPRIT])


def test_a_mistake_in_the_set_up_is_nothing_for_a_vendor(site):
    site.fleet.errors |= {(node, "start"): "no space left" for node in NAMES[:2]}
    site.fails()
    with pytest.raises(NixlopsError, match=r"(?s)nothing for a vendor.*points at the set-up"):
        packed(site)
    assert not list(site.folder.glob("*.tar.gz"))


def test_runs_of_the_release(tmp_path):
    outcomes = Counter()
    for run in (*RELEASED.iterdir(), RELEASED.with_name("format-1-elastic")):
        try:
            text = tickets.unpacked(nixlops.ticket(run, to=tmp_path))["ticket.txt"]
        except NixlopsError as error:
            outcomes[re.search("no finding|nothing for a vendor", str(error))[0]] += 1
    assert outcomes == {"no finding": 4, "nothing for a vendor": 3}
    assert re.search("port GUID +not known", text) and "--asio_address=10.77.0.3" in text


def test_a_run_in_pods_names_its_image_and_asks_for_the_new_address(tmp_path):
    run = shutil.copytree(RELEASED / "kubernetes", tmp_path / "run")
    for file in run.glob("nodes/*/inspection.json"):
        stored = json.loads(file.read_text())
        write_json(file, stored | {"fabric": stored["fabric"] | {"expected_gb_s": 50}})
    text = tickets.unpacked(nixlops.ticket(run, to=tmp_path))["ticket.txt"]
    assert "of the image localhost:5001/nixl-probe@sha256:8e754" in text
    assert all('--address="${ADDRESS:?' in line for _, line in tickets.commands(text))


@pytest.mark.parametrize("on_fabric", [False, True])
def test_the_script_fills_and_reads_gpu_memory(monkeypatch, on_fabric):
    monkeypatch.setattr(ctypes, "CDLL", {"libcuda.so.1": standin_cuda.driver({})}.get)
    on_gpu, in_host = reproduce.InGpu(3 << 20, 0, on_fabric), reproduce.InHost(3 << 20)
    for buffer in (on_gpu, in_host):
        reproduce.fill(buffer, "seed")
    assert reproduce.checksum(on_gpu) == reproduce.checksum(in_host)
    ctypes.memset(on_gpu.address + (2 << 20), 0, 8)
    assert reproduce.checksum(on_gpu) != reproduce.checksum(in_host)


@given(st.integers(0, 60), st.binary(max_size=20))
def test_damaged_product_data_gives_no_part_of_a_serial(length, junk):
    whole = vpd(PN="MCX75310", SN="MT2310X00001")
    assert nameplates.read_vpd(whole[:length]).get("SN") in (None, "MT2310X00001")
    assert nameplates.read_vpd(whole + junk) == {"PN": "MCX75310", "SN": "MT2310X00001"}


def test_the_switch_ports_that_lldpd_has_heard():
    heard = lldp.read_neighbours((ROOT / "tests/fixtures/lldpctl.stdout").read_text())
    assert [heard[name]["port"] for name in ("eth0", "eth1")] == ["seth0", "seth1"]
