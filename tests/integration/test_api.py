import json
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from support import standin_nixlbench
from support.runs import SMALL, local_nodes, read_results, wait_until

import nixlops

COMMAND = Path(sys.executable).with_name("nixlops")
# The first test ends at once, and the second never.
THEN_ENDLESS = [{"max_block_size": 4096}, {"max_block_size": 4096, "num_iter": 2_000_000_000}]


@pytest.fixture
def settings(tmp_path, work_dir, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return {"work_dir": work_dir, "gpus": "none", "engine": "probe"}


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


def test_text_that_looks_like_a_template_stays_text(settings, tmp_path):
    settings.update(engine="nixlbench", nixlbench_path=standin_nixlbench.install(tmp_path))
    run = nixlops.run(local_nodes("a"), env={"STANDIN_TEXT": "{{ 6 * 7 }}"}, **settings)
    assert "{{ 6 * 7 }}" in (run.path / run.tests[0].ranks[0].logs[0]).read_text()


def test_cancel_cleans_up_and_keeps_what_was_measured(settings):
    cancel = threading.Event()
    run = nixlops.run(
        suite=THEN_ENDLESS, cancel=cancel, on_progress=lambda _: cancel.set(), **settings
    )
    assert (run.status, [test.status for test in run.tests]) == ("error", ["pass", "failed"])
    assert read_results(run.path)["findings"][0]["message"].startswith("the run was stopped")


def test_an_error_in_a_callback_cleans_up_too(settings):
    with pytest.raises(ZeroDivisionError):
        nixlops.run(suite=THEN_ENDLESS, on_progress=lambda _: 1 / 0, **settings)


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
    return subprocess.Popen([COMMAND, *arguments], stdout=-1, stderr=-1, text=True, env=env)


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


def test_ctrl_c_cleans_up(settings, tmp_path):
    variables = {f"nixlops_{name}": str(value) for name, value in settings.items()}
    with command(
        "run", "--suite", json.dumps(THEN_ENDLESS), "-e", json.dumps(variables)
    ) as process:
        wait_until((tmp_path / "results/latest/progress.log").exists)
        process.send_signal(signal.SIGINT)
        assert "the run was stopped" in process.communicate()[0]
    assert process.returncode == 2
