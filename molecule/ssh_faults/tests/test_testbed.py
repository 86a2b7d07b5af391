import re
import subprocess

from support.runs import users_environment
from support.ssh_fixtures import TESTBED
from testbed import ssh_hosts


def network_of_a(testbed):
    command = ["ansible", f"--inventory={testbed}/hosts.yml", "a", "--module-name=raw"]
    command += ["--args=readlink /proc/self/ns/net"]
    env = users_environment()
    output = subprocess.check_output(command, env=env, stdin=subprocess.DEVNULL, text=True)
    return re.search(r"net:\[\d+]", output)[0]


def test_testbeds_with_the_same_addresses_share_no_connection():
    """The Slurm scenario has such a testbed, and runs beside this one."""
    with ssh_hosts.running(1) as (other, _):
        assert network_of_a(other) != network_of_a(TESTBED)
