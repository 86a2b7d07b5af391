"""The verdict's steps in the playbooks. The stand-in nixlbench always reads 1 GB/s."""

import os
import signal

from support.runs import local_nodes

LARGE = {"max_block_size": "1MiB"}


def kinds(bench):
    return [finding["kind"] for finding in bench.results["findings"]]


def test_retests_follow_the_tags_and_a_baseline_must_measure_the_same(standin):
    standin.inventory = local_nodes("a", "b", "c")
    standin.fails(
        "full", "--tags=deploy,cleanup", options=LARGE, expected_gb_s="2 GB/s", run_id="old"
    )
    assert (kinds(standin), len(standin.results["retests"])) == (["cluster"], 6)

    standin.fails(options=LARGE | {"num_iter": 64}, baseline="old")
    assert "baseline old: in 01-ucx-read-dram-dram, num_iter was 32, and is 64" in standin.output
    assert standin.results["status"] == "error" and not (standin.latest / "logs").exists()


def test_collect_retests_for_a_controller_that_was_killed(standin):
    standin.inventory = local_nodes("a", "b", "c")
    playbook = standin.start(options=LARGE, expected_gb_s=2, pairs="ring")
    standin.await_round(1)
    os.killpg(playbook.pid, signal.SIGKILL)
    playbook.wait()
    standin.fails("collect")
    standin.passes("cleanup")
    assert kinds(standin) == ["cluster"]
    assert "slow" in {test["status"] for test in standin.results["retests"]}


def test_a_resumed_run_inherits_its_settings_and_needs_all_its_nodes(standin):
    standin.inventory = local_nodes("a", "b", "c")
    standin.fails(options=LARGE, expected_gb_s=2, pairs="ring", retests=0)
    first, standin.variables = standin.latest.resolve(), {}
    standin.fails("full", "--limit=a,b", resume="latest")
    assert f"cannot resume run {first.name} without c" in standin.output
    assert standin.latest.resolve() == first
    standin.fails(resume="latest")
    assert [test["status"] for test in standin.results["tests"]] == ["slow"] * 6
    standin.passes(resume="latest", expected_gb_s=1)


def test_a_rate_with_only_small_blocks_is_refused_before_any_test(standin):
    standin.fails(expected_gb_s=50)
    assert "no network test has blocks of 1 MiB or more" in standin.output
    assert not (standin.latest / "logs").exists()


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
