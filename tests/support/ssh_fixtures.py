"""The fixtures of the scenarios on the four SSH hosts."""

import os
from pathlib import Path

import pytest
import testinfra
import yaml
from testbed.ssh_hosts import WORK_DIR

from .runs import ENGINE, NIXLBENCH, Bench

TESTBED = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "testbed")


@pytest.fixture
def inventory():
    return yaml.safe_load((TESTBED / "hosts.yml").read_text())


@pytest.fixture
def hosts(inventory):
    config = str(TESTBED / "ssh_config")
    return {
        name: testinfra.get_host(f"ssh://{host['ansible_host']}", ssh_config=config)
        for name, host in inventory["nixl_nodes"]["hosts"].items()
    }


@pytest.fixture
def bench(tmp_path, inventory):
    """With pipelining for Ansible's own modules too, for speed."""
    inventory["nixl_nodes"]["vars"]["ansible_pipelining"] = True
    engine = {"nixlops_engine": ENGINE, "nixlops_nixlbench_path": NIXLBENCH}
    return Bench(tmp_path, inventory, nixlops_judge_speed=False, **engine)


@pytest.fixture(autouse=True)
def hosts_are_left_clean(hosts):
    """Each host has its own process table and /run, so anything at all would show."""
    yield
    for host in hosts.values():
        assert host.file(WORK_DIR).listdir() == []
        assert host.run("grep -l NIXLOPS_OWNER= /proc/[0-9]*/environ").stdout == ""
        assert set(host.socket.get_listening_sockets()) <= {"tcp://0.0.0.0:22", "tcp://:::22"}
