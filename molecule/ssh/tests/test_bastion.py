import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support import standin_nixlbench
from support.runs import read_results, sharing_packed_modules, users_environment
from support.ssh_fixtures import TESTBED
from testbed import ssh_hosts
from testbed.bastion import Bastion

COMMAND = Path(sys.executable).with_name("nixlops")
FORKS = 32


@pytest.fixture
def bastion(tmp_path):
    return Bastion(TESTBED, tmp_path)


def put_behind(bastion, inventory, addresses):
    """Several nodes may be one test host, but each has a connection of its own."""
    group = inventory["nixl_nodes"]
    group["vars"].update(bastion.variables())
    group["hosts"] = {
        name: {"ansible_host": address, **own_connection()} for name, address in addresses.items()
    }


def own_connection():
    return {"ansible_control_path": ssh_hosts.connection_variables(TESTBED)["ansible_control_path"]}


def put_many_behind(bastion, inventory):
    addresses = list(ssh_hosts.HOSTS.values())
    put_behind(bastion, inventory, {f"n{n:02}": addresses[n % 4] for n in range(FORKS)})
    hosts = list(inventory["nixl_nodes"]["hosts"].values())
    for host in hosts[::3]:
        host.update(bastion.variables(quiet=True))
    hosts[-1].update(ansible_ssh_args="-o ControlMaster=no", ansible_pipelining=False)
    bastion.hold_logins()


def test_the_command_passes_through_a_bastion_that_drops_connections(bastion, inventory, tmp_path):
    """From a user's folder, whose ansible.cfg sets no forks. Five would never reach the limit."""
    with bastion.running():
        put_many_behind(bastion, inventory)
        binary = str(standin_nixlbench.install(tmp_path))
        inventory["nixl_nodes"]["vars"].update(
            nixlops_nixlbench_path=binary, nixlops_judge_speed=False
        )
        (tmp_path / "hosts.yml").write_text(yaml.safe_dump(inventory))
        finished = subprocess.run(
            [COMMAND, "run", "-i", "hosts.yml", "--pairs=ring", '--suite=[{"op_type": "READ"}]'],
            cwd=tmp_path,
            env=users_environment() | sharing_packed_modules(),
            capture_output=True,
            text=True,
            check=False,
        )
    assert finished.returncode == 0, finished.stdout + finished.stderr
    results = read_results(tmp_path / "results/latest")
    assert [test["status"] for test in results["tests"]] == ["pass"] * FORKS
    assert bastion.drops > 0


def test_with_retries_turned_off_each_drop_loses_a_node_and_drains_none(bastion, bench, inventory):
    with bastion.running():
        put_many_behind(bastion, inventory)
        bench.fails("preflight", f"--forks={FORKS}", "-e", "ansible_ssh_retries=0")
    assert "Connection closed by" in bench.told
    assert bastion.drops > 0 and bench.results["bad_nodes"] == []


def test_a_node_that_is_down_behind_it_is_named_with_the_cause(bastion, bench, inventory):
    put_behind(bastion, inventory, {"gone": "10.77.0.9", "a": ssh_hosts.HOSTS["a"]})
    with bastion.running():
        bench.fails("preflight")
    [finding] = [finding for finding in bench.results["findings"] if finding["nodes"]]
    assert finding["nodes"] == ["gone"] and "No route to host" in finding["message"]


def test_a_dead_bastion_is_one_finding_and_drains_nobody(bastion, bench, inventory):
    put_behind(bastion, inventory, ssh_hosts.HOSTS)
    bench.fails("full")
    finding = bench.results["findings"][0]
    assert (finding["kind"], finding["nodes"]) == ("setup", list(ssh_hosts.HOSTS)), bench.told
    assert "Connection refused" in finding["message"] and bench.results["bad_nodes"] == []
