"""Ansible's own SSH plugin, over an ssh that fails as each test tells it to."""

import json
import subprocess
import sys

import pytest
from support.runs import users_environment
from support.runtimes import program

DROPPED = "kex_exchange_identification: Connection closed by remote host"
DROPPED_LATELY = "Connection closed by UNKNOWN port 65535"  # all that newer releases say
# In a process of its own, since importing Ansible patches the standard library.
CALLER = """
import json, sys, time
from ansible.errors import AnsibleConnectionFailure
from ansible.playbook.play_context import PlayContext
from ansible.plugins.loader import connection_loader, init_plugin_loader
init_plugin_loader()
from ansible_collections.nixlops.bench.plugins.plugin_utils.task import redial

redial._PAUSES = [0] * len(redial._PAUSES)
variables, sizes = json.loads(sys.argv[1])
connection = connection_loader.get("ssh", PlayContext())
connection.set_options(var_options=variables)
redial.install(connection)
redial.install(connection)
for size in sizes:
    try:
        print(connection.exec_command("step", in_data=bytes(size), sudoable=False)[0])
    except AnsibleConnectionFailure as error:
        print(*str(error).split())
"""


def dial(folder, failures, sizes=(1,), **variables):
    """The n-th call of ssh fails with the n-th text. Returns the outcomes, and ssh's arguments."""
    cases = "".join(f"{n}) echo '{text}' >&2;; " for n, text in enumerate(failures, start=1))
    script = f"""cd {folder}; echo "$*" >> calls
        case $(wc -l < calls) in {cases} *) [ -t 0 ] || cat > /dev/null; exit 0;; esac; exit 255"""
    program(folder, "ssh", script)
    variables |= {"ansible_ssh_executable": str(folder / "bin/ssh"), "ansible_host": "node.invalid"}
    variables |= {"ansible_control_path_dir": str(folder), "ansible_ssh_args": "-o Mine=1"}
    command = [sys.executable, "-c", CALLER, json.dumps([variables, sizes])]
    output = subprocess.check_output(command, env=users_environment(), text=True)
    return output.splitlines(), (folder / "calls").read_text().splitlines()


@pytest.mark.parametrize("variables", [{}, {"ansible_ssh_retries": 1}])
def test_a_dropped_login_is_tried_again_with_the_users_options(tmp_path, variables):
    outcomes, calls = dial(tmp_path, [DROPPED, DROPPED_LATELY] * 2, [1, 1], **variables)
    assert (outcomes, len(calls)) == (["0", "0"], 6)
    assert all("-o Mine=1" in call for call in calls)
    assert "ControlPath=none" in calls[4] and calls[5] == calls[0]


def test_so_is_one_that_leaves_a_large_input_unread(tmp_path):
    outcomes, calls = dial(tmp_path, [DROPPED] * 3, [1 << 20])
    assert outcomes == ["0"] and calls[-1].endswith(" step")


@pytest.mark.parametrize(
    "said",
    [
        "",  # a shared connection that has ended
        "Connection to node closed by remote host.",
        "client_loop: send disconnect: Broken pipe",
        "Connection reset by 192.0.2.1 port 22",
        "Timeout, server node not responding.",
        f"me@bastion: Permission denied (publickey).\n{DROPPED}",
        f"channel 0: open failed: connect failed: No route to host\n{DROPPED}",
    ],
)
def test_what_may_have_run_or_has_another_cause_is_not(tmp_path, said):
    [outcome], calls = dial(tmp_path, [said])
    assert len(calls) == 1 and " ".join(said.split()) in outcome != "0"


def test_a_user_who_wants_no_retries_gets_none(tmp_path):
    [outcome], calls = dial(tmp_path, [DROPPED], ansible_ssh_retries=0)
    assert len(calls) == 1 and DROPPED in outcome


def test_after_one_task_has_given_up_the_next_do_so_sooner_until_one_gets_through(tmp_path):
    whole, brief = 16, 6
    failures = [DROPPED] * (whole + brief)
    outcomes, calls = dial(tmp_path, failures, [1, 1, 1])
    assert [outcome == "0" for outcome in outcomes] == [False, False, True]
    assert len(calls) == whole + brief + 1
