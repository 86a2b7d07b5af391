import pytest
from support.gpu_hosts import CONTAINERD_TOML, CRI, DAEMON_JSON, VOLUME_MOUNTS, inventory

RUNC = f"""[plugins."{CRI}".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = {{ SystemdCgroup = true }}
"""
BOTH = {"toolkit_runtimes": ["docker", "containerd"]}
EVERYTHING = {**BOTH, "toolkit_cdi": True, "toolkit_settings": VOLUME_MOUNTS}


def cgroups(cri, runtime):
    return cri["containerd"]["runtimes"][runtime].get("options", {}).get("SystemdCgroup", False)


def test_checking_and_check_mode_change_nothing(bench, fresh):
    before = fresh.state
    bench.fails("toolkit", toolkit_manage=False)
    assert "nvidia-container-toolkit is not installed" in bench.output
    bench.passes("toolkit", "--check", "--diff", "-v", toolkit_restart=True, **EVERYTHING)
    for added in ('+    "cdi": true', "+enable_cdi = true", "+libnvidia-container1 1.20.0-1"):
        assert added in bench.output
    assert "proxy-password" not in bench.output
    assert fresh.state == before


def test_a_restart_waits_for_consent_and_then_happens_once(bench, fresh):
    daemons = fresh.daemons
    bench.passes("toolkit", **EVERYTHING)
    assert bench.output.count("needs a restart") == 2
    assert (fresh.daemons, fresh.docker_info["CDISpecDirs"]) == (daemons, [])

    bench.passes("toolkit", toolkit_restart=True, **EVERYTHING)
    assert not set(fresh.daemons) & set(daemons)
    assert "toolkit-pending" not in bench.output
    assert bench.output.count("lists the host's 8 GPU(s)") == 5
    assert fresh.cri_is_loaded and fresh.cri["enable_cdi"]

    before = fresh.state
    bench.passes("toolkit", toolkit_restart=True, **EVERYTHING)
    assert not bench.changed
    assert fresh.state == before


@pytest.mark.parametrize(
    "files",
    [
        {CONTAINERD_TOML: ""},
        {CONTAINERD_TOML: "[plugins.cri]\nmax_concurrent_downloads = 7\n"},
        {
            CONTAINERD_TOML: f'version = 2\nimports = ["conf.d/*.toml"]\n{RUNC}',
            "/etc/containerd/conf.d/site.toml": f'[plugins."{CRI}"]\nmax_concurrent_downloads = 7',
        },
    ],
    ids=["empty", "version-1", "import"],
)
def test_containerd_starts_with_each_layout_and_keeps_runc(bench, fresh, files):
    for path, text in files.items():
        fresh.write(path, text)
    fresh.sh("systemctl restart containerd")
    before = fresh.cri
    bench.passes("toolkit", toolkit_runtimes="containerd", toolkit_restart=True)
    assert "containerd has the runtime nvidia" in bench.output
    assert fresh.cri_is_loaded
    found = fresh.cri
    assert set(found["containerd"]["runtimes"]) == {"runc", "nvidia"}
    assert found["containerd"]["default_runtime_name"] == "runc"
    assert found["max_concurrent_downloads"] == before["max_concurrent_downloads"]
    assert cgroups(found, "nvidia") == cgroups(found, "runc") == cgroups(before, "runc")


def test_a_full_run_leaves_a_missing_toolkit_and_a_stale_spec_to_the_toolkit_phase(bench, fresh):
    stale = "kind: nvidia.com/gpu\ncontainerEdits:\n  mounts:\n  - hostPath: /lib/libcuda.so.550\n"
    fresh.write("/etc/cdi/old.yaml", stale)
    bench.variables.update(nixlops_launcher="docker", ansible_python_interpreter="/usr/bin/python3")
    bench.fails("full", "--tags=preflight")
    assert "Docker cannot pass GPUs in" in bench.told
    assert "/etc/cdi/old.yaml names what is gone: /lib/libcuda.so.550" in bench.told
    bench.passes("full", "--tags=toolkit")
    assert (bench.level("toolkit-verify", "b"), bench.level("cdi-spec", "b")) == ("pass", "pass")
    assert fresh.sh("cat /etc/cdi/old.yaml.*.bak") == stale.strip()


def test_a_runtime_that_the_unit_gives_as_a_flag_stays_out_of_the_file(bench, fresh):
    flag = "--add-runtime nvidia=/usr/bin/nvidia-container-runtime"
    fresh.sh(f"sed -i 's|--bridge|{flag} &|' /etc/default/docker; systemctl restart docker")
    bench.passes("toolkit", toolkit_set_as_default=True)
    assert b'"runtimes"' not in fresh.read(DAEMON_JSON)
    assert fresh.docker_info["DefaultRuntime"] == "nvidia"


def test_a_node_of_the_gpu_operator_is_left_alone(bench, fresh):
    fresh.sh("mkdir -p /usr/local/nvidia/toolkit")
    before = fresh.state
    bench.passes("toolkit", toolkit_restart=True, **EVERYTHING)
    assert "skipped: the GPU Operator manages its toolkit" in bench.output
    assert fresh.state == before


def test_a_container_that_lacks_a_gpu_fails_and_an_unreachable_host_too(bench, fresh):
    fresh.write("/usr/local/bin/half", '#!/bin/sh\nexec nvidia-container-runtime "$@"\n')
    fresh.sh("chmod +x /usr/local/bin/half")
    fresh.write(DAEMON_JSON, '{"runtimes": {"nvidia": {"path": "/usr/local/bin/half"}}}')
    fresh.sh("docker pull ubuntu:24.04")
    hide = '[ ! -e /.dockerenv ] || { echo "GPU 0: X (UUID: GPU-0)"; exit; }'
    fresh.write("/usr/share/nvidia-smi/instead", hide)
    bench.inventory = inventory("b", "gone")
    bench.inventory["nixl_nodes"]["hosts"]["gone"] = {
        "ansible_ssh_common_args": "-oProxyCommand=false"
    }
    try:
        bench.fails("toolkit")
    finally:
        fresh.write("/usr/share/nvidia-smi/instead", "")
    assert "docker by runtime: lists 0 of the host's 8 GPU(s)" in bench.output
    assert "the toolkit phase failed on b, gone" in bench.output
    assert fresh.docker_info["Runtimes"]["nvidia"]["path"] == "/usr/local/bin/half"
