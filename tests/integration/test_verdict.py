"""The verdict's steps in the playbooks. The stand-in nixlbench always reads 1 GB/s."""

import os
import signal

from support.runs import local_nodes

LARGE = {"max_block_size": "1MiB"}


def kinds(bench):
    return [finding["kind"] for finding in bench.results["findings"]]


def test_retests_follow_the_tags_and_a_baseline_must_measure_the_same(standin, direct):
    standin.inventory = local_nodes("a", "b", "c")
    standin.fails(
        "full", "--tags=deploy,cleanup", options=LARGE, expected_gb_s="2 GB/s", run_id="old"
    )
    assert (kinds(standin), len(standin.results["retests"])) == (["cluster"], 6)

    direct.fails(options=LARGE | {"num_iter": 64}, baseline="old")
    assert "baseline old: in 01-ucx-read-dram-dram, num_iter was 32, and is 64" in direct.output
    assert direct.results["status"] == "error" and not (direct.latest / "logs").exists()


def test_collect_retests_for_a_controller_that_was_killed(standin, direct, tmp_path):
    # Or else the run may reach its retests before the kill.
    (hold := tmp_path / "hold").touch()
    suite = [{"op_type": "READ"}, {"op_type": "WRITE", "env": {"STANDIN_HOLD": hold}}]
    standin.inventory = local_nodes("a", "b", "c")
    playbook = standin.start(suite=suite, options=LARGE, expected_gb_s=2, pairs="ring")
    standin.await_round(1)
    os.killpg(playbook.pid, signal.SIGKILL)
    playbook.wait()
    hold.unlink()
    standin.fails("collect")
    direct.hosts["c"] = {}
    direct.passes("cleanup")
    assert kinds(standin) == ["cluster"]
    assert "slow" in {test["status"] for test in standin.results["retests"]}


def test_a_refused_login_is_named_even_if_ssh_hangs_up_before_it_ends(standin, tmp_path):
    ssh = tmp_path / "ssh"
    ssh.write_text("#!/bin/sh\nexec <&-\nsleep 1\necho 'Permission denied.' >&2\nexit 255\n")
    ssh.chmod(0o755)
    standin.inventory = local_nodes(
        "a", "b", ansible_connection="ssh", ansible_ssh_executable=str(ssh)
    )
    standin.fails("preflight")
    finding = standin.results["findings"][0]
    assert (finding["kind"], finding["nodes"]) == ("setup", ["a", "b"])
    assert finding["message"].endswith("ssh: Permission denied.")
