"""Preflight's checks and the toolkit phase, on this machine, which they must not change."""

import json
import subprocess
import sys
from pathlib import Path

from support.gpu_node import GpuNode


def test_a_hanging_node_is_named_and_a_pass_tells_of_the_waiver(direct, tmp_path):
    path = GpuNode(instead="exec /bin/sleep 600").install_smi(tmp_path)
    direct.hosts = {"a": {"nixlops_gpus": "auto", "nixlops_env": {"PATH": f"{path}:/usr/bin"}}}
    direct.fails(smi_timeout=1)
    assert "nvidia-smi did not end within 1 s" in direct.told
    direct.passes(smi_timeout=1, checks={"nvidia-smi": "waive"})
    assert "Checks that were waived: nvidia-smi on a." in direct.results["coverage"]


def test_the_toolkit_phase_says_why_it_does_not_apply(bench, direct):
    bench.passes("toolkit", toolkit_manage=True)
    assert "Toolkit phase skipped: nixlops_gpus is none." in bench.output
    bench.fails("toolkit", toolkit_manage=True, toolkit_restrat=True)
    assert "did you mean nixlops_toolkit_restart?" in bench.output
    bench.fails("toolkit", toolkit_manage=True, launcher="kubernetes")
    assert "nothing was configured" in bench.output
    assert "nixlops_toolkit_runtimes is 'dockr'" in direct.fails(toolkit_runtimes="dockr")
    assert not (bench.folder / "results").exists()


def test_runtime_config_by_itself_edits_any_file_and_touches_no_daemon(tmp_path):
    def call(*flags):
        options = {"runtime": "docker", "path": str(path), "set_as_default": True, "cdi": True}
        command = [Path(sys.executable).with_name("ansible"), "localhost", *flags]
        command += ["-m", "nixlops.bench.runtime_config", "-a", json.dumps(options)]
        finished = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        return finished.stdout

    path = tmp_path / "daemon.json"
    path.write_text('{"features": {"buildkit": true}}')
    assert '+    "default-runtime": "nvidia"' in call("--check", "--diff")
    assert list(tmp_path.iterdir()) == [path]
    result = json.loads(call().partition("CHANGED => ")[2])
    assert (result["reloaded"], result["pending"]) == (False, None)
    assert json.loads(path.read_text())["features"] == {"buildkit": True, "cdi": True}
    assert '"changed": false' in call()
