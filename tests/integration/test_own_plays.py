"""The role `nixlops_full` and `nixlops_group` in a site's own inventory and playbooks."""

import json
import re

import pytest
import yaml
from support.runs import ROOT, local_nodes

FULL = {"name": "nixlops.bench.nixlops_full"}
TELL = {
    "ansible.builtin.copy": {
        "content": "{{ nixlops_outcome | to_json }}",
        "dest": "{{ playbook_dir }}/told-{{ inventory_hostname }}.json",
    }
}


@pytest.fixture
def site(standin):
    """Its group `gpu` stands beside a host that nothing may touch."""
    gpu = local_nodes(*"abcde", nixlops_env={"STANDIN_SECONDS": 0.01})["nixl_nodes"]
    standin.inventory = {"db": {"hosts": {"db1": {"ansible_connection": "none"}}}, "gpu": gpu}
    standin.variables |= {
        "nixlops_options": {},
        "nixlops_suite": [{"start_block_size": "1MiB", "max_block_size": "1MiB", "num_iter": 16}],
    }
    return standin


def playbook(site, *plays):
    (site.folder / "site.yml").write_text(yaml.safe_dump(list(plays), sort_keys=False))
    return site.folder / "site.yml"


def play(hosts, *tasks, **keywords):
    return {"hosts": hosts, "gather_facts": False, "tasks": list(tasks), **keywords}


def told(site):
    return {path.stem[5:]: json.loads(path.read_text()) for path in site.folder.glob("told-*")}


def test_the_rolling_upgrade_of_the_manual_stops_at_the_batch_that_got_slower(site, monkeypatch):
    [example] = re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/own-ansible.md").read_text())
    role = site.folder / "roles/driver_upgrade/tasks"
    role.mkdir(parents=True)
    upgrade = [
        {"ansible.builtin.debug": {"msg": "upgraded {{ inventory_hostname }}"}},
        {
            "ansible.builtin.set_fact": {"nixlops_env": {"STANDIN_SECONDS": 0.02}},
            "when": "inventory_hostname == 'c'",
        },
    ]
    (role / "main.yml").write_text(yaml.safe_dump(upgrade))
    kubectl = site.folder / "bin/kubectl"
    kubectl.parent.mkdir()
    kubectl.write_text('#!/bin/sh\necho "$@" >> "$0.log"\n')
    kubectl.chmod(0o755)
    monkeypatch.setenv("PATH", str(kubectl.parent), prepend=":")

    site.fails(playbook(site, *yaml.safe_load(example)))
    assert sorted(re.findall(r'"upgraded (\w)"', site.output)) == list("abcd")
    assert kubectl.with_suffix(".log").read_text() == "cordon c\n"
    assert "Accept the upgraded cluster" not in site.output and "WARNING" not in site.output
    assert {node for pair in site.statuses for node in pair} == set("abcd")
    assert site.results["comparison"]["drops"]


def test_the_next_task_of_every_host_has_the_outcome_of_each_run(site):
    """The second is refused, and must not leave the first one's pass."""
    included = {"ansible.builtin.include_role": FULL | {"apply": {"tags": "gate"}}}
    refused = {"ansible.builtin.import_role": FULL, "vars": {"nixlops_suite": "fast"}}
    passed = {"ansible.builtin.assert": {"that": "nixlops_outcome.status == 'pass'"}}
    own = playbook(
        site,
        play("gpu", included, passed, tags="gate", vars={"nixlops_group": "a,b"}),
        play("gpu", {"block": [refused], "rescue": [{"ansible.builtin.debug": None}]}, tags="gate"),
        play("gpu", TELL, tags="gate"),
    )
    del site.variables["nixlops_suite"]
    site.passes(own, "--tags=gate", options={"max_block_size": "64KiB"})
    assert set(site.statuses) == {("a", "b"), ("b", "a")}
    assert json.loads((site.latest / "run.json").read_text())["controller"]["measures"]
    assert sorted(told(site)) == list("abcde")
    for outcome in told(site).values():
        assert (outcome["status"], outcome["path"]) == ("error", None)
        assert "nixlops_suite is 'fast'" in outcome["findings"][0]["message"]


def test_ignored_errors_end_the_role_at_the_first_and_go_on_with_the_play(site):
    role = {"ansible.builtin.import_role": FULL, "ignore_errors": True}
    site.passes(playbook(site, play("a,b", role, TELL)), nixlbench_path="/no/nixlbench")
    assert "launched" not in json.loads((site.latest / "run.json").read_text())
    assert sorted(told(site)) == ["a", "b"]
    outcome = told(site)["b"]
    assert (outcome["status"], outcome["path"]) == ("error", str(site.latest.resolve()))
    assert ["a", "b"] in [finding["nodes"] for finding in outcome["findings"]]


def test_a_check_is_no_pass_and_the_role_may_be_skipped(site):
    role = {"ansible.builtin.import_role": FULL}
    site.passes(
        playbook(site, play("a,b", role | {"when": False}, role, TELL | {"check_mode": False})),
        "--check",
    )
    assert (told(site)["a"]["status"], told(site)["a"]["path"]) == ("unmeasured", None)


@pytest.mark.parametrize(
    ("keywords", "arguments", "cause"),
    [
        ({"strategy": "free"}, [], "give the play strategy: linear"),
        ({"serial": 1}, [], "serial leaves only a of 5 nodes"),
        ({}, ["--limit=a"], "--limit leaves only a of 5 nodes"),
    ],
)
def test_a_play_that_could_test_no_link_fails(site, keywords, arguments, cause):
    site.fails(playbook(site, play("gpu", roles=[FULL["name"]], **keywords)), *arguments)
    assert cause in site.output and not (site.folder / "results").exists()


def test_the_inventory_may_name_the_group_and_a_workflow_gets_the_outcome(site, monkeypatch):
    site.inventory["gpu"]["vars"]["nixlops_group"] = "gpu:!c:!d:!e"
    monkeypatch.setattr("support.runs.ANSIBLE_CONFIG", str(site.folder / "ansible.cfg"))
    (site.folder / "ansible.cfg").write_text("[defaults]\nshow_custom_stats = true\n")
    site.passes()
    assert set(site.statuses) == {("a", "b"), ("b", "a")} and "WARNING" not in site.output
    stats = json.loads(site.output.rpartition("RUN:")[2])["nixlops_outcome"]
    assert (stats["status"], stats["path"]) == ("pass", str(site.latest.resolve()))

    site.inventory["db"]["vars"] = {"nixlops_group": "db"}
    site.fails("cleanup")
    assert "nixlops_group is db on some hosts and gpu:!c:!d:!e on others" in site.output
