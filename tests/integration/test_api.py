import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from faults.watch import pids_with
from support import standin_nixlbench
from support.runs import ANSIBLE_CONFIG, SMALL, local_nodes, read_results, wait_until

import nixlops

COMMAND = Path(sys.executable).with_name("nixlops")
# The first test ends at once, and the second never.
THEN_ENDLESS = [{"max_block_size": 4096}, {"max_block_size": 4096, "num_iter": 2_000_000_000}]


@pytest.fixture
def settings(tmp_path, work_dir, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ANSIBLE_CONFIG", ANSIBLE_CONFIG)
    return {"work_dir": work_dir, "gpus": "none", "engine": "probe"}


@pytest.fixture
def hanging(settings, tmp_path):
    """Like THEN_ENDLESS, on the stand-in, which takes no CPU while it hangs."""
    suite = json.dumps([{"max_block_size": 4096, "env": {"STANDIN": s}} for s in ("", "hang")])
    binary = standin_nixlbench.install(tmp_path)
    return settings | {"engine": "nixlbench", "nixlbench_path": binary, "suite": suite}


def test_run_gives_typed_results_and_progress(settings, tmp_path):
    events = []
    run = nixlops.run(options=SMALL, on_progress=events.append, **settings)
    assert run.passed
    assert run.path == (tmp_path / "results/latest").resolve()
    assert [(test.op_type, test.rows[0].block_size) for test in run.tests] == [
        ("READ", 65536),
        ("WRITE", 65536),
    ]
    assert [(event.round, event.rounds) for event in events] == [(1, 2), (2, 2)]
    assert run.to_dict() == read_results(run.path)


def test_cancel_cleans_up_and_keeps_what_was_measured(settings):
    cancel = threading.Event()
    run = nixlops.run(
        suite=THEN_ENDLESS, cancel=cancel, on_progress=lambda _: cancel.set(), **settings
    )
    assert (run.status, [test.status for test in run.tests]) == ("error", ["pass", "failed"])
    assert read_results(run.path)["findings"][0]["message"].startswith("the run was stopped")


def test_an_error_in_a_callback_cleans_up_too(hanging):
    with pytest.raises(ZeroDivisionError):
        nixlops.run(on_progress=lambda _: 1 / 0, **hanging)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"suite": "fast"}, "^nixlops_suite is 'fast'"),
        ({"suit": "ci"}, r"unknown setting suit \(did you mean suite\?\)"),
        ({"inventory": "absent.yml"}, "does not exist"),
        ({"inventory": {}}, "has no nodes"),
    ],
)
def test_refused_input_raises(settings, given, message):
    with pytest.raises(nixlops.NixlopsError, match=message):
        nixlops.run(**given, **settings)


def command(*arguments):
    # Without the virtual environment on PATH, as after `pipx install`.
    env = {"PATH": "/usr/bin:/bin", "HOME": str(Path.home()), "LANG": "C.UTF-8"}
    env["ANSIBLE_CONFIG"] = ANSIBLE_CONFIG
    # Under nohup, or in a shell's background, the tests have inherited signals as ignored.
    program = ["env", "--default-signal=HUP,INT", COMMAND]
    return subprocess.Popen([*program, *arguments], stdout=-1, stderr=-1, text=True, env=env)


def status_and_output(*arguments):
    with command(*arguments) as process:
        output = process.communicate()[0]
    return process.returncode, output


def test_the_command_exits_0_1_or_2(settings, tmp_path, work_dir):
    binary = standin_nixlbench.install(tmp_path)
    common = {"nixlops_work_dir": str(work_dir), "nixlops_nixlbench_path": str(binary)}
    run = ["run", "-e", json.dumps(common), "-e", "nixlops_gpus=none"]
    status, output = status_and_output(*run, "--json", "--run-id", "good")
    assert (status, json.loads(output)) == (0, read_results(tmp_path / "results/good"))
    assert status_and_output("analyze", "results/latest", "--json") == (0, output)
    status, output = status_and_output(*run, "-e", '{"nixlops_env": {"STANDIN": "crash"}}')
    assert (status, output.splitlines()[-1]) == (1, "FAIL: 2 failed")
    assert status_and_output("analyze", "results/latest")[0] == 1
    assert status_and_output("cleanup", "--run-id", "good")[0] == 0
    assert status_and_output(*run, "-e", "nixlops_nixlbench_path=/absent")[0] == 2
    assert status_and_output("analyze", "absent.log")[0] == 2
    assert status_and_output("cleanup", "--run-id", "absent")[0] == 2


@pytest.mark.parametrize("signum", [signal.SIGINT, signal.SIGHUP], ids=["Ctrl-C", "hang-up"])
def test_a_signal_cleans_up(hanging, tmp_path, signum):
    variables = {f"nixlops_{name}": str(value) for name, value in hanging.items()}
    with command("run", "-e", json.dumps(variables)) as process:
        wait_until((tmp_path / "results/latest/progress.log").exists)
        process.send_signal(signum)
        assert "the run was stopped" in process.communicate()[0]
    assert process.returncode == 2


def test_a_killed_command_leaves_no_playbook_and_no_variables(hanging, tmp_path):
    variables = {f"nixlops_{name}": str(value) for name, value in hanging.items()}
    with command("run", "-e", json.dumps(variables)) as run:
        wait_until((tmp_path / "results/latest/progress.log").exists)
        playbook = json.loads((tmp_path / "results/latest/run.json").read_text())["controller"]
        arguments = Path(f"/proc/{playbook['pid']}/cmdline").read_text().split("\0")
        [file] = (Path(argument[1:]) for argument in arguments if argument.startswith("@"))
        assert file.exists()
        run.kill()
    wait_until(lambda: not (file.parent.exists() or pids_with("cmdline", str(file))), 20)
    nixlops.cleanup()
    results = nixlops.analyze(tmp_path / "results/latest")
    assert (results.status, results.bad_nodes) == ("error", [])


def test_several_inventories_are_merged_and_text_like_a_template_stays_text(settings, tmp_path):
    settings.update(engine="nixlbench", nixlbench_path=str(standin_nixlbench.install(tmp_path)))
    for name in "ab":
        (tmp_path / f"{name}.json").write_text(json.dumps(local_nodes(name)))
    variables = json.dumps({f"nixlops_{name}": str(value) for name, value in settings.items()})
    _, output = status_and_output("run", "-i", "a.json", "-i", "b.json", "-e", variables, "--json")
    assert list(json.loads(output)["nodes"]) == ["a", "b"]
    env = {"NIXL_STANDIN_TEXT": "{{ 6 * 7 }}"}
    run = nixlops.run(["a.json", local_nodes("c")], env=env, **settings)
    assert list(run.nodes) == ["a", "c"]
    assert "{{ 6 * 7 }}" in (run.path / run.tests[0].ranks[0].logs[0]).read_text()


def test_an_inventory_in_utf_16_is_named(settings, tmp_path):
    (tmp_path / "hosts").write_text("nixl_nodes:\n  hosts:\n    a:\n", encoding="utf-16")
    with pytest.raises(nixlops.NixlopsError, match="hosts cannot be used: it is saved as UTF-16"):
        nixlops.run("hosts", **settings)
