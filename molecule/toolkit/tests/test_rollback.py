import json

from support.gpu_hosts import CONTAINERD_TOML, CRI, DAEMON_JSON, inventory


def test_a_malformed_file_is_refused_before_anything_is_installed(bench, fresh):
    fresh.write(DAEMON_JSON, '{\n  "debug": true },\n  "data-root": "/data"\n}\n')
    before = fresh.state
    bench.fails("toolkit")
    assert f"nothing was changed: {DAEMON_JSON}: line 2: not valid JSON" in bench.output
    assert fresh.state == before


def test_what_the_daemons_own_binaries_refuse_is_never_written(bench, fresh):
    fresh.sh("sed -i 's/--bridge/--default-runtime=runc &/' /etc/default/docker")
    fresh.sh("systemctl restart docker")
    fresh.write(CONTAINERD_TOML, "version = 3\n")
    before = fresh.read(DAEMON_JSON)
    bench.fails("toolkit", toolkit_set_as_default=True)
    assert "dockerd refuses" in bench.output and "both as a flag and in the" in bench.output
    bench.fails("toolkit", toolkit_runtimes="containerd")
    assert "containerd refuses" in bench.output and "unsupported config version" in bench.output
    assert (fresh.read(DAEMON_JSON), fresh.read(CONTAINERD_TOML)) == (before, b"version = 3\n")


def test_a_containerd_that_a_drop_in_has_stopped_fails_the_check_by_that_file(bench, fresh):
    nvidia = f'[plugins."{CRI}".containerd.runtimes.nvidia.options]\nBinaryName = "/x"\n'
    fresh.write(CONTAINERD_TOML, f'version = 2\nimports = ["conf.d/*.toml"]\n{nvidia}')
    fresh.write("/etc/containerd/conf.d/late.toml", "version = 4\n")
    fresh.sh("! systemctl restart containerd")
    bench.fails("toolkit", toolkit_manage=False, toolkit_runtimes="containerd")
    assert "the drop-in /etc/containerd/conf.d/late.toml has version 4" in bench.output


def test_a_docker_that_does_not_come_back_gets_its_old_file_and_no_other_node_is_restarted(
    bench, fresh, configured
):
    """The file of the first run is the one to go back to, although the second one restarts."""
    before, other_daemons = fresh.read(DAEMON_JSON), configured.daemons
    bench.passes("toolkit", toolkit_cdi=True)
    # dockerd validates this, and then cannot start on it.
    broken = {**json.loads(fresh.read(DAEMON_JSON)), "storage-driver": "no-such-driver"}
    fresh.write(DAEMON_JSON, json.dumps(broken))
    bench.inventory = inventory("b", "a")
    bench.inventory["nixl_nodes"]["hosts"]["a"] = {"nixlops_toolkit_runtimes": "containerd"}
    bench.inventory["nixl_nodes"]["hosts"]["b"] = {"nixlops_toolkit_cdi": True}
    bench.fails("toolkit", toolkit_restart=True)
    assert "docker did not come back" in bench.output and "it runs again" in bench.output
    assert fresh.read(DAEMON_JSON) == before
    assert json.loads(fresh.sh(f"cat {DAEMON_JSON}.*.rejected")) == broken
    assert "nvidia" not in fresh.docker_info["Runtimes"]
    assert "not restarted, since the restart on b has failed" in bench.output
    assert configured.daemons == other_daemons


def test_a_containerd_that_starts_without_its_cri_plugin_gets_its_old_file(bench, fresh):
    runtimes = f'plugins."{CRI}".containerd.runtimes'
    before = f'version = 2\n[{runtimes}.runc]\nruntime_type = "io.containerd.runc.v2"\n'
    fresh.write(CONTAINERD_TOML, before)
    fresh.sh("systemctl restart containerd")
    assert fresh.cri_is_loaded
    bench.passes("toolkit", toolkit_runtimes="containerd")
    fresh.sh(f"echo '[{runtimes}.x]\nruntime_engine = \"x\"' >> {CONTAINERD_TOML}")
    bench.fails("toolkit", toolkit_runtimes="containerd", toolkit_restart=True)
    assert "containerd did not come back" in bench.output and "it runs again" in bench.output
    assert fresh.read(CONTAINERD_TOML).decode() == before
    assert fresh.cri_is_loaded


def test_a_file_that_docker_does_not_reload_is_taken_back_while_containers_run_on(bench, fresh):
    fresh.sh("docker run --detach --name=busy ubuntu:24.04 sleep 600")
    before = '{"runtimes": {"other": {}}}'  # passes dockerd --validate
    fresh.write(DAEMON_JSON, before)
    daemons = fresh.daemons
    bench.fails("toolkit")
    assert f"docker did not load {DAEMON_JSON}" in bench.output
    assert (fresh.read(DAEMON_JSON).decode(), fresh.daemons) == (before, daemons)
    assert fresh.infra.docker("busy").is_running
