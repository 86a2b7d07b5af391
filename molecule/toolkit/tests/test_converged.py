import json

import pytest
from support.gpu_hosts import CONTAINERD_TOML, DAEMON_JSON, inventory

PACKAGES = ["nvidia-container-toolkit", "nvidia-container-toolkit-base"]
PACKAGES += ["libnvidia-container-tools", "libnvidia-container1"]


def test_all_four_packages_have_the_pinned_version_and_not_the_newest(configured):
    assert {configured.infra.package(name).version for name in PACKAGES} == {"1.20.0-1"}


def test_docker_has_loaded_the_runtime_and_kept_its_other_settings(configured):
    info = configured.docker_info
    assert info["Runtimes"]["nvidia"]["path"] == "nvidia-container-runtime"
    assert info["DefaultRuntime"] == "nvidia"
    backup = json.loads(configured.sh(f"cat {DAEMON_JSON}.*.bak"))
    assert json.loads(configured.read(DAEMON_JSON)).items() > backup.items()


def test_containerd_has_the_runtime_with_runcs_cgroup_driver(configured):
    found = configured.cri["containerd"]
    wanted = {"BinaryName": "/usr/bin/nvidia-container-runtime", "SystemdCgroup": True}
    assert found["runtimes"]["nvidia"]["options"] == wanted
    assert (found["default_runtime_name"], set(found["runtimes"])) == ("nvidia", {"runc", "nvidia"})
    assert configured.read(CONTAINERD_TOML).startswith(b"# This comment must survive.")


def test_the_running_container_has_survived_and_no_daemon_was_restarted(configured):
    assert configured.infra.docker("busy").is_running
    for unit in ("docker", "containerd"):
        assert configured.sh(f"journalctl --unit={unit} | grep -c ': Started '") == "1"


def test_a_plain_user_verifies_both_ways_and_is_told_of_the_pending_restart(bench, configured):
    bench.inventory, before = inventory("a"), configured.state
    bench.passes("toolkit", toolkit_manage=False, toolkit_runtimes="docker,containerd")
    for way in ("runtime", "volume mount"):
        assert f"docker by {way}: lists the host's 8 GPU(s)" in bench.output
    assert "docker has the runtime nvidia" in bench.output
    assert "containerd needs a restart to load /etc/containerd/config.toml" in bench.output
    assert "containerd: not checked" in bench.output
    assert configured.state == before
    assert configured.sh("docker ps --all --format={{.Names}}") == "busy"


def test_the_modules_ran_on_a_bare_python_3_9(configured):
    python = inventory()["nixl_nodes"]["vars"]["ansible_python_interpreter"]
    if python == "python3":
        pytest.skip("Python 3.9 comes from micromamba, which is not installed")
    assert configured.sh(f"{python} --version").startswith("Python 3.9.")
    for package in ("yaml", "tomli", "docker"):
        assert configured.infra.run(f"{python} -c 'import {package}'").failed
