"""The nightly job as docs/nightly.md sets it up, and history.html in Chromium."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import write_history
from support import browser as browsers
from support import prometheus
from support.nights import Loss, Nights, troubled
from support.runs import LOCAL, ROOT, users_environment

import nixlops
from nixlops.cli import main

JOB = ROOT / "monitoring/nixlops-nightly"
UNITS = re.findall(r"```ini\n# \S+/(\S+)\n(.*?)```", (ROOT / "docs/nightly.md").read_text(), re.S)


def as_installed(textfiles, inventory):
    """The page's service, with this test's paths."""
    text = dict(UNITS)["nixlops.service"].replace("/usr/local/bin/nixlops-nightly", str(JOB))
    text = text.replace("/var/lib/prometheus/node-exporter", str(textfiles))
    return text.replace("my-cluster/", str(inventory))


def test_systemd_accepts_the_units(tmp_path):
    if not shutil.which("systemd-analyze"):
        pytest.skip("needs systemd-analyze")
    for name, text in (dict(UNITS) | {"nixlops.service": as_installed(tmp_path, LOCAL)}).items():
        (tmp_path / name).write_text(text)
    command = ["systemd-analyze", "verify", *(tmp_path / name for name, _ in UNITS)]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0 and "nixlops" not in finished.stderr, finished.stderr


def test_the_job_publishes_its_run_and_one_that_cannot_start_raises_an_alert(bench, tmp_path):
    (textfiles := tmp_path / "textfiles").mkdir()
    [command] = re.findall(r"ExecStart=(.*)", as_installed(textfiles, LOCAL))
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"

    def job(*arguments):
        return subprocess.run(
            ["sh", *shlex.split(command), *arguments],
            cwd=bench.folder,
            env=users_environment() | {"PATH": path},
            stdin=subprocess.DEVNULL,
            umask=0o077,
        ).returncode

    with prometheus.alerting(tmp_path, textfiles) as firing:
        variables = bench.variables | {"nixlops_options": {"max_block_size": "1MiB", "num_iter": 4}}
        assert job("-e", json.dumps(variables, default=str)) == 0
        published = (bench.latest / "results.prom").read_text()
        assert firing() == set() and (bench.folder / "results/history.html").exists()

        assert job("--suite", "none such") == 2
        assert firing() == {("NixlopsJobFailed", "run")}
    assert (textfiles / "nixlops.prom").read_text() == published
    modes = {file.name: file.stat().st_mode & 0o777 for file in textfiles.iterdir()}
    assert modes == {"nixlops.prom": 0o644, "nixlops-job.prom": 0o644}


def test_the_job_measures_nothing_that_it_cannot_publish(tmp_path):
    finished = subprocess.run(["sh", JOB, "missing"], cwd=tmp_path, capture_output=True, text=True)
    assert (finished.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "cannot write to the folder missing" in finished.stderr


@pytest.fixture(scope="module")
def browser():
    if not browsers.find_chromium():
        pytest.skip("needs Chromium, or root to install it")
    with browsers.chromium() as launched:
        yield launched


def test_the_page_of_64_nodes_shows_what_has_declined_since_when_and_why(browser, tmp_path):
    write_history(tmp_path, troubled().history())
    for width in (1200, 375):
        viewport = {"width": width, "height": 800}
        with browsers.opened(browser, tmp_path / "history.html", viewport=viewport) as page:
            rail, node, step = page.locator("#findings li").all_inner_texts()
            assert "gpu-5, rail 3, sending" in rail and "gpu-43: down" in node
            assert "in one step on 2026-03-21. Changed then: NIC firmware" in step
            assert page.locator("#charts svg").count() == 4
            assert page.locator("#trends svg").count() == 64 * 8
            assert page.locator("#trends .sunk").count() == 1 + 7 * 8
            assert page.locator("#trends tbody th").first.inner_text() == "gpu-5"
            assert browsers.cut_off(page) == []


def test_names_and_versions_stay_text(browser, tmp_path, capsys):
    hostile = '"></svg><script>alert(1)</script>{{ 7*7 }}\x1b[2J'
    losses, upgrades = [Loss((hostile,), since=6, step=0.1)], [(6, "driver", hostile, ())]
    nights = Nights(4, 1, 12, losses, upgrades, peers=3)
    nights.nodes[0] = hostile
    (nights.store(tmp_path) / "<img src=x>").mkdir()
    assert main(["history", str(tmp_path)]) == 1
    assert "\x1b" not in capsys.readouterr().out
    assert nixlops.history(tmp_path).declines[0].nodes == [hostile]
    with browsers.opened(browser, tmp_path / "history.html") as page:
        assert page.locator("script, img").count() == 0
        assert page.locator("#findings").inner_text().count(hostile[:-4]) == 2
