"""The command's `--`, its preflight and plan, and what it shows."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support import standin_nixlbench
from support.runs import ANSIBLE_CONFIG, local_nodes, read_results, wait_until
from support.terminal import COMMAND, Terminal

import nixlops
from nixlops import arguments

SECRET = "open-sesame-4711"
ONE_BLOCK = {"op_type": "WRITE", "start_block_size": "1MiB", "max_block_size": "1MiB"}


@pytest.fixture
def hosts(tmp_path, work_dir, monkeypatch):
    """Writes the inventory `hosts.json`: these nodes, each with its own variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANSIBLE_CONFIG", ANSIBLE_CONFIG)
    monkeypatch.delenv("ANSIBLE_HOST_KEY_CHECKING", raising=False)
    shared = {
        "nixlops_work_dir": str(work_dir),
        "nixlops_gpus": "none",
        "nixlops_nixlbench_path": str(standin_nixlbench.install(tmp_path)),
    }

    def write(**nodes):
        inventory = local_nodes(**shared)
        inventory["nixl_nodes"]["hosts"] = nodes
        (tmp_path / "hosts.json").write_text(json.dumps(inventory))
        return "--inventory=hosts.json"

    return write


def command(*words):
    """Without a terminal."""
    how = {"stdin": subprocess.DEVNULL, "start_new_session": True, "timeout": 180}
    return subprocess.run([COMMAND, *words], capture_output=True, text=True, check=False, **how)


def test_a_passing_run_of_four_hosts_prints_few_lines_in_order(hosts):
    suite = json.dumps([ONE_BLOCK | {"num_iter": 32 * n} for n in (1, 2)])
    done = command("run", hosts(a={}, b={}, c={}, d={}), "--pairs=ring", "--suite", suite)
    lines = done.stderr.splitlines()
    assert (done.returncode, done.stdout.splitlines()[-1][:12]) == (0, "PASS: 8 pass")
    assert len(lines) <= 40 and "\x1b" not in done.stderr and "TASK" not in done.stderr
    rounds = [int(line.split()[2]) for line in lines if " done (" in line]
    assert rounds == [1, 2, 3, 4]
    assert lines[-1].startswith("Report: ")


def test_a_terminal_shows_phases_retests_and_findings_and_ends_with_the_verdict(hosts):
    slow = {"nixlops_env": {"STANDIN_SECONDS": "0.2"}}
    inventory = hosts(a={}, b={}, c=slow, d={}, e={"nixlops_work_dir": "/proc/[bold]\x1b[2J"})
    suite = json.dumps([ONE_BLOCK | {"num_iter": 32}])
    terminal = Terminal("run", inventory, "--pairs=ring", "--suite", suite, "--expected-gb-s=1")
    assert terminal.end() == 1
    assert "> Retests" in terminal.written and "\x1b[2J" not in terminal.written
    *earlier, _, report, verdict = terminal.screen
    assert report.startswith("Report: ") and verdict.startswith("FAIL: 3 pass, 1 slow")
    assert any("Left out" in line and "/proc/[bold]" in line for line in earlier)
    assert any(line.startswith("nixlops: found: c: slow to send") for line in earlier)
    assert not any("Preflight" in line or "━" in line for line in earlier)
    assert re.search(r"wave 1: (\d+) of \1 done", Path("results/latest/progress.log").read_text())


def test_a_password_is_asked_once_and_serves_the_clean_up_after_ctrl_c(hosts, tmp_path):
    Path("password").write_text(SECRET)
    suite = [ONE_BLOCK | {"env": {"STANDIN": fault}} for fault in ("", "hang")]
    Path("vault.yml").write_text(json.dumps({"nixlops_suite": suite}))
    vault = [Path(sys.executable).with_name("ansible-vault"), "encrypt", "vault.yml"]
    quiet = {"stdin": subprocess.DEVNULL, "capture_output": True}
    subprocess.run([*vault, "--vault-id=site@password"], check=True, **quiet)
    Path("password").unlink()
    further = ["-kK", "--vault-id=site@prompt", "-e", "@vault.yml", "-t", "deploy"]
    terminal = Terminal("run", hosts(a={}), "--", *further)
    for prompt in ("SSH password: ", "SSH password]: ", "Vault password (site): "):
        terminal.expect_exact(prompt)
        terminal.sendline(SECRET)
    terminal.expect_exact("round 2 of 2")
    playbook = json.loads(Path("results/latest/run.json").read_text())["controller"]["pid"]
    seen = [Path(f"/proc/{playbook}/{name}").read_text() for name in ("cmdline", "environ")]
    private = Path(re.search(r"@(/[^\0]*)/variables.yml", seen[0])[1])
    seen += [path.read_text() for path in private.rglob("*") if path.is_file()]
    terminal.sendintr()
    assert terminal.end() == 2
    seen += [path.read_text() for path in tmp_path.glob("results/*/**/*.*") if path.is_file()]
    assert SECRET not in "".join([*seen, terminal.written])
    assert terminal.written.count("Vault password") == 1
    assert "cleaning up" in "".join(terminal.screen) and terminal.screen[-1].startswith("ERROR")
    assert terminal.written.rfind("\x1b[?25h") > terminal.written.rfind("\x1b[?25l")
    assert read_results(tmp_path / "results/latest")["tests"][0]["status"] == "pass"
    wait_until(lambda: not private.exists())


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["run", "--", "-J"], "no terminal to ask for the Vault password; use --vault-password-f"),
        (["cleanup", "--", "-bK"], "no terminal to ask for the BECOME password"),
        (["plan", "--", "--bogus"], "ansible-playbook: unrecognized arguments: --bogus"),
        (["preflight", "-u", "me", "-b"], "go after --: nixlops preflight ... -- -u me -b"),
        (["run", "--", "--step"], "--step asks before each task"),
        (["run", "--", "--vault-pass-file", "/dev/stdin"], "cannot read /dev/stdin"),
        (["run", "-l", "a", "--", "-l", "b"], "a limit is given twice"),
    ],
)
def test_what_cannot_work_is_refused_at_once(hosts, words, message):
    done = command(*words)
    assert (done.returncode, done.stdout) == (2, "")
    [line] = done.stderr.splitlines()
    assert message in line


def test_a_prompt_of_ansible_cfg_or_of_a_script_does_not_hang(hosts, monkeypatch):
    script = Path("ask.sh")
    script.write_text("#!/bin/sh\nprintf 'PIN: ' > /dev/tty\nread pin < /dev/tty\n")
    script.chmod(0o755)
    done = command("plan", "--", "--vault-password-file=ask.sh")
    assert done.returncode == 2 and "ask.sh" in done.stderr
    monkeypatch.setenv("ANSIBLE_ASK_VAULT_PASS", "true")
    assert "no terminal to ask for the Vault password" in command("plan").stderr


def test_a_clean_up_keeps_the_login_and_drops_what_would_skip_it():
    given = ["-bt", "x", "-u", "me", "--skip-tag=y", "--start-at-task", "z", "-e--tags=a"]
    kept = arguments.read(given).for_all_tasks().options
    assert kept == ["--become", "--user=me", "--extra-vars=--tags=a"]


def test_host_keys_are_checked_as_under_ansible_playbook(hosts):
    ssh = Path("ssh").resolve()
    ssh.write_text(
        '#!/bin/sh\necho "$@" >> asked\necho "Host key verification failed." >&2\nexit 255\n'
    )
    ssh.chmod(0o755)
    inventory = hosts(a={"ansible_connection": "ssh", "ansible_ssh_executable": str(ssh)})
    done = command("preflight", inventory, "--", "-u", "admin")
    assert (done.returncode, done.stdout.splitlines()[-1]) == (
        1,
        "FAIL: 1 node(s) failed preflight",
    )
    assert "known_hosts" in done.stderr
    asked = Path("asked").read_text()
    assert "admin" in asked and "StrictHostKeyChecking" not in asked


def test_a_check_is_no_pass_and_leaves_nothing(hosts):
    run = nixlops.run(ansible_args=["--check", hosts(a={})])
    assert (run.status, run.tests, run.path.exists()) == ("error", [], False)
    assert not Path("results").exists()
    assert (run.forecast.nodes, run.forecast.tests) == (1, 2)


def test_a_run_under_check_is_a_plan_with_the_forecast_and_the_findings(hosts):
    inventory = hosts(a={}, b={}, c={"nixlops_work_dir": "/proc/absent"})
    done = command("run", inventory, "--json", "--", "-C")
    plan = json.loads(done.stdout)
    assert re.search(r"^pass +disk .*^Plan: 4 test\(s\)", done.stderr, re.M | re.S)
    assert (done.returncode, plan["status"], plan["passed"]) == (1, "fail", False)
    assert [finding["nodes"] for finding in plan["findings"]] == [["c"]]
    assert (plan["nodes"], plan["tests"]) == (2, 4) and plan["seconds"] > 0


def test_preflight_passes_or_says_what_else_is_in_the_way(hosts):
    hosts(a={})
    found = nixlops.preflight("hosts.json")
    assert (found.passed, found.findings) == (True, [])
    assert found.checks and (found.path / "plan.json").exists()
    found = nixlops.plan("hosts.json", suite=[{"backend": "UCX", "initiator_seg_type": "VRAM"}])
    assert (found.status, found.path, len(found.findings)) == ("error", None, 1)


def test_a_run_that_is_not_to_measure_ends_as_ansible_playbook_does(hosts):
    done = command("run", hosts(a={}), "--", "--tags", "preflight")
    assert done.returncode == 0
    assert done.stdout.splitlines()[-1].startswith("Preflight passed. Nothing was measured.")
    done = command("run", "--", "--list-tasks")
    assert done.returncode == 0 and "TAGS: [" in done.stdout
