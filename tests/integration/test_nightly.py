"""The nightly job as docs/nightly.md sets it up."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import prometheus
from support.runs import LOCAL, ROOT, users_environment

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
