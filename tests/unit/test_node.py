import os
import subprocess
import sys

import pytest
from ansible_collections.nixlops.bench.plugins.module_utils import commands, network
from ansible_collections.nixlops.bench.plugins.module_utils.facts import engine, gpus, memory
from ansible_collections.nixlops.bench.plugins.module_utils.facts.machine import Machine
from ansible_collections.nixlops.bench.plugins.module_utils.workspace import Workspace
from support.gpu_node import write
from support.runs import wait_until

from nixlops import NixlopsError

H100 = "GPU-1, NVIDIA H100 80GB HBM3, 81559, 580.65.06\n"


def test_gpus_are_read_and_unified_memory_is_unknown_not_zero():
    found = gpus.read_query(commands.Finished(0, H100 + "GPU-2, NVIDIA GB10, [N/A], 580.95\n", ""))
    assert [gpu["memory_bytes"] for gpu in found["devices"]] == [81559 << 20, None]
    assert found["error"] is None


@pytest.mark.parametrize(
    ("code", "stdout"),
    [
        (18, "Failed to initialize NVML: Driver/library version mismatch\n"),
        (6, "No devices were found\n"),
        (0, ""),
        (0, H100 + "Unable to determine the device handle for GPU1: 0000:2A:00.0: Unknown Error\n"),
        (0, H100 + "GPU-2, [GPU requires reset], 81559, 580.65.06\n"),
        (0, "WARNING: " + H100),
        (None, ""),
    ],
)
def test_a_broken_driver_is_an_error_not_a_node_without_gpus(code, stdout):
    assert gpus.read_query(commands.Finished(code, stdout, ""))["error"]


@pytest.mark.parametrize(("kind", "is_gpu"), [("0x030200", True), ("0x040300", False)])
def test_a_gpu_on_the_bus_without_nvidia_smi_is_an_error(tmp_path, kind, is_gpu):
    write(tmp_path / "sys/bus/pci/devices/0000:2a:00.0", {"vendor": "0x10de\n", "class": kind})
    found = gpus.Smi(Machine({"PATH": str(tmp_path)}, tmp_path), 30).find_gpus()
    assert bool(found["error"]) is is_gpu


@pytest.mark.parametrize(
    ("cgroup", "limit_file"),
    [("0::/job/step", "job/memory.max"), ("4:memory:/job", "memory/job/memory.limit_in_bytes")],
)
def test_available_memory_honours_a_cgroup_limit(tmp_path, cgroup, limit_file):
    write(tmp_path, {"proc/meminfo": "MemAvailable: 1000 kB\n", "proc/self/cgroup": cgroup})
    write(tmp_path, {"sys/fs/cgroup/job/step/memory.max": "max\n"})
    assert memory.available(tmp_path) == 1024_000
    write(tmp_path / "sys/fs/cgroup", {limit_file: "5000\n"})
    assert memory.available(tmp_path) == 5000


def test_an_install_prefix_sets_the_three_search_paths(tmp_path):
    libraries = tmp_path / f"lib/{os.uname().machine}-linux-gnu"
    (libraries / "plugins").mkdir(parents=True)
    env = engine.environment(str(tmp_path), {"LD_LIBRARY_PATH": "/mine"})
    assert env["PATH"].startswith(f"{tmp_path}/bin:")
    assert env["LD_LIBRARY_PATH"].split(":")[::3] == [str(libraries), "/mine"]
    assert env["NIXL_PLUGIN_DIR"] == str(libraries / "plugins")


def test_help_gives_nixlbenchs_own_flags_only():
    text = (
        "nixlbench: usage\n\n  Flags from ../src/utils/utils.cpp:\n"
        "    -backend (Name of the\n      backend) type: string\n"
        "    -num_iter (Max) type: int32\n\n"
        "  Flags from ./src/gflags.cc:\n    -flagfile (load flags) type: string\n"
    )
    assert list(engine.read_help(text)) == ["backend", "num_iter"]


def test_a_hanging_command_is_given_up():
    assert "did not end within" in commands.run(["sleep", "60"], 0.1).summary


def test_a_listener_is_seen_without_a_connection_and_its_port_counts_as_taken():
    with network.listen("127.0.0.1", None) as listener:
        port = listener.getsockname()[1]
        assert network.is_listening(port)
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()
        with pytest.raises(NixlopsError, match=f"nixlops_port_range {port}-{port}"):
            network.listen("127.0.0.1", [port, port])
    assert not network.is_listening(port)


def test_a_workspace_ends_its_own_processes_and_no_stranger_with_a_recorded_id(tmp_path):
    workspace = Workspace(tmp_path / "nixlops-test")
    workspace.create()
    own = workspace.spawn(["sh", "-c", "sleep 60 & wait"], os.environ)
    scratch = workspace.make_scratch(tmp_path, "1", 0)
    with subprocess.Popen(
        [sys.executable, "-c", "input()"], stdin=-1, start_new_session=True
    ) as other:
        (workspace.path / "sessions" / str(other.pid)).touch()
        wait_until(lambda: len(workspace.processes()) == 2)
        assert workspace.remove()
        assert (own.wait(5), other.poll()) == (-15, None)
        other.communicate(b"\n")
    assert not scratch.exists()
    assert not workspace.remove()


def test_a_workspace_refuses_foreign_folders_and_a_test_that_would_fill_the_disk(tmp_path):
    with pytest.raises(NixlopsError, match="folder named nixlops-"):
        Workspace(tmp_path)
    (tmp_path / "nixlops-link").symlink_to(tmp_path)
    with pytest.raises(NixlopsError, match="not a folder of this user"):
        Workspace(tmp_path / "nixlops-link").remove()
    workspace = Workspace(tmp_path / "nixlops-test")
    workspace.create()
    with pytest.raises(NixlopsError, match="would write"):
        workspace.make_scratch(tmp_path, "1", 1 << 60)
