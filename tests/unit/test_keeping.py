"""`nixlops_keep_runs`: what goes, and all that must stay."""

import os
import shutil
import subprocess
import time
from pathlib import Path

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import keeping, runs
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from support.runs import ROOT
from support.stored_runs import slow_sender

DAY = 24 * 3600


@pytest.fixture
def site(fake):
    fake.hosts = {name: {} for name in "ab"}
    fake.output_dir = fake.folder / "results"
    return fake


def nights(site, *names, **settings):
    for name in names:
        site.passes(run_id=name, **settings)


def kept(site):
    return {path.name for path in site.output_dir.iterdir()} - {"latest", ".lock", ".runs"}


def registered(site):
    return {path.name for path in (site.output_dir / ".runs").iterdir()}


def age(path, days):
    os.utime(path, (time.time() - days * DAY,) * 2)


def test_the_oldest_go_after_a_pass_or_a_failure_and_only_if_asked(site):
    nights(site, "1", "2", "3")
    site.play(check_mode=True, keep_runs=1)
    assert kept(site) == {"1", "2", "3"}
    nights(site, "4", keep_runs=2)
    assert kept(site) == {"3", "4"}
    assert "Removed 2 old run(s), for nixlops_keep_runs: 1, 2" in site.output
    site.fleet.outcome = slow_sender("a")
    assert site.fails(run_id="5", keep_runs=1).startswith("FAIL")
    assert kept(site) == {"5"} and registered(site) == {"5.token"}


@pytest.mark.parametrize("count", [0, -1, "some", 1.5])
def test_a_bad_limit_is_refused_before_a_run_is_made(site, count):
    assert "nixlops_keep_runs" in site.fails(keep_runs=count)
    assert not site.output_dir.exists()


def test_only_folders_that_were_made_here_and_hold_nothing_else(site):
    nights(site, "elsewhere", output_dir=site.folder / "other")
    nights(site, "plain", "renamed", "linked", "noted", "nested", "future", "damaged")
    at = site.output_dir
    shutil.copytree(at / "plain", at / "copy")
    shutil.copytree(site.folder / "other/elsewhere", at / "elsewhere")
    shutil.copytree(ROOT / "tests/fixtures/a76db35/before", at / "before")
    (at / "renamed").rename(at / "mine")
    (at / "golden").symlink_to("linked")
    (at / "outside").symlink_to(site.folder / "other/elsewhere")
    (at / "noted/notes.txt").write_text("mine")
    (at / "nested/nodes/a/dmesg.txt").write_text("mine")
    RunFolder(at / "future").update_info(format=2)
    (at / "damaged/nodes/a/state.json").write_text("{")
    before = kept(site)
    nights(site, "new", keep_runs=1)
    assert kept(site) == before - {"plain"} | {"new"}
    assert (site.folder / "other/elsewhere/results.json").exists()
    assert "Run noted stays, since it holds files" in site.output


@pytest.mark.parametrize("written", ["good", "{at}/good", "{top}/link"])
def test_a_nightly_baseline_outlives_spot_checks_and_failed_nights(site, written):
    nights(site, "good")
    (site.folder / "link").symlink_to(site.output_dir / "good")
    baseline = written.format(at=site.output_dir, top=site.folder)
    site.variables["nixlops_keep_runs"] = 1
    nights(site, "1", "2", baseline=baseline)
    age(site.output_dir / ".runs/good.baseline", 400)
    nights(site, "spot")
    nights(site, "other", baseline="latest")
    site.fails(baseline=baseline, suite="no such suite")
    nights(site, "3", baseline=baseline)
    assert kept(site) == {"good", "3"}


def test_a_baseline_goes_once_another_has_replaced_it_for_a_month(site):
    site.variables["nixlops_keep_runs"] = 1
    nights(site, "old")
    nights(site, "new", baseline="old")
    nights(site, "1", baseline="new")
    assert kept(site) == {"old", "new", "1"}
    age(site.output_dir / ".runs/old.baseline", 31)
    nights(site, "2", baseline="new")
    assert kept(site) == {"new", "2"}


def test_a_baseline_of_another_output_folder_stays(site):
    nights(site, "good")
    nights(site, "x", output_dir=site.folder / "other", baseline=str(site.output_dir / "good"))
    nights(site, "1", keep_runs=1)
    assert kept(site) == {"good", "1"}


def test_latest_as_the_baseline_keeps_one_more_run_and_no_chain(site):
    nights(site, "1")
    nights(site, "2", "3", "4", baseline="latest", keep_runs=1)
    assert kept(site) == {"3", "4"}


def test_preflights_push_out_only_their_like(site):
    nights(site, "1", "2", "3")
    site.fleet.errors["a", "inspect"] = "unreachable"
    for name in ("p1", "p2"):
        site.fails("preflight", run_id=name, keep_runs=2)
    site.fleet.errors.clear()
    site.passes("preflight", run_id="p3", keep_runs=2)
    assert kept(site) == {"2", "3", "p2", "p3"}


def test_runs_that_are_going_on_or_left_something_stay_with_what_they_read(site):
    nights(site, "resumed", "suspected", "running", "left", "unseen", "killed", "idle")
    run = {name: RunFolder(site.output_dir / name) for name in kept(site)}
    run["left"].update_state("a", {"workspace": "/tmp/x", "problems": [{"message": "gone"}]})
    for name in ("unseen", "killed"):
        (run[name].path / "results.json").unlink()
    age(run["killed"].path / "run.json", 2)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as playbook:
        controller = {"pid": playbook.pid, "identity": runs._identity(playbook.pid)}
        suspects = {"run_id": "suspected"}
        reads = {"resumes": str(run["resumed"].path), "suspects": suspects}
        run["running"].update_info(controller=controller | {"measures": False}, **reads)
        nights(site, "new", keep_runs=1)
    assert kept(site) == {*run, "new"} - {"killed", "idle"}


def test_a_kill_leaves_no_half_run_and_the_next_run_finishes_the_work(site, monkeypatch):
    nights(site, "1", "2")

    def killed(folder, **_):
        next(folder.glob("*/plan.json")).unlink()
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shutil, "rmtree", killed)
        keeping.remove_surplus(site.output_dir, 1, RunFolder(site.latest), None, pytest.fail)
    assert [info["run_id"] for _, info in runs.newest_first(site.output_dir)] == ["2"]
    nights(site, "3", keep_runs=5)
    assert registered(site) == {"2.token", "3.token"}


def test_a_failure_to_remove_warns_and_the_run_passes(site, monkeypatch):
    nights(site, "1")
    monkeypatch.setattr(Path, "rename", lambda *_: os.rename("/no/such", "/file"))  # noqa: PTH104
    nights(site, "2", keep_runs=1)
    assert "Cannot remove run 1" in site.output


def test_nothing_goes_while_a_kept_run_hides_its_baseline(site):
    nights(site, "1", "2")
    (site.output_dir / "2/baseline.json").write_text("{")
    nights(site, "3", keep_runs=2)
    assert kept(site) == {"1", "2", "3"} and "No old run was removed" in site.output


def test_every_file_that_a_release_has_written_is_known():
    stored = (RunFolder(file.parent) for file in ROOT.glob("tests/fixtures/**/run.json"))
    assert {keeping._has_only_own_files(run) for run in stored} == {True}
