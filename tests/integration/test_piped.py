"""The modules that go by pipe behave as they do through Ansible's own code."""

import json
import sys

import pytest
import yaml
from support import runs
from support.runs import ROOT, Bench, local_nodes, processes_of


@pytest.fixture
def piped(tmp_path, work_dir):
    inventory = local_nodes("a", ansible_pipelining=True)
    return Bench(tmp_path, inventory, nixlops_engine="probe", nixlops_work_dir=str(work_dir))


def facts(bench):
    [inspection] = bench.folder.glob("results/2*/nodes/a/inspection.json")
    return json.loads(inspection.read_text())["facts"]


def test_they_get_a_discovered_python_and_the_plays_environment(piped, tmp_path):
    python = {"ansible_interpreter_python_fallback": ["/no/python", sys.executable]}
    piped.variables |= python | {"ansible_python_interpreter": "auto_silent"}
    piped.variables |= {"nixlops_work_dir": "$ITS_WORK", "wanted": sys.executable}
    told = {"assert": {"that": "ansible_facts.discovered_interpreter_python == wanted"}}
    play = {"hosts": "all", "gather_facts": False, "environment": {"ITS_WORK": str(tmp_path)}}
    play |= {"roles": ["nixlops.bench.nixlops_preflight"], "tasks": [told]}
    (tmp_path / "collections").symlink_to(ROOT / "playbooks/collections")
    (tmp_path / "own.yml").write_text(yaml.safe_dump([play]))
    piped.passes(tmp_path / "own.yml", "-vvv")
    assert (facts(piped)["python"], facts(piped)["work_dir"]) == (sys.executable, str(tmp_path))
    assert "Using module file" not in piped.output


def test_ansible_says_what_is_wrong_with_a_python(piped):
    piped.variables["ansible_python_interpreter"] = "/no/python"
    piped.fails("preflight")
    assert "interpreter '/no/python' was not found" in piped.output


def test_a_clean_up_in_check_mode_leaves_etcd_running(piped):
    piped.passes("deploy", options={"max_block_size": 4096, "num_iter": 1})
    try:
        piped.play("cleanup", "--check")
        assert processes_of(f"{piped.token}-etcd")
    finally:
        piped.passes("cleanup")
    assert processes_of(piped.token) == []


def test_a_module_that_ansible_stores_holds_no_secret(piped, tmp_path, monkeypatch):
    kept = tmp_path / "kept"
    piped.variables |= {"ansible_pipelining": False, "ansible_remote_tmp": str(kept)}
    keeping = runs.users_environment() | {"ANSIBLE_KEEP_REMOTE_FILES": "1"}
    monkeypatch.setattr(runs, "users_environment", lambda: keeping)
    piped.passes(env={"SOME_TOKEN": "hunter2hunter2"}, options=runs.SMALL)
    stored = [path.read_text() for path in kept.glob("*/AnsiballZ_worker_process.py")]
    assert stored and not any("hunter2" in text for text in stored)
