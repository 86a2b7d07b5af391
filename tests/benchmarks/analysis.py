"""What the verdict and the reports of a large run cost."""

import multiprocessing
import random
import statistics
import sys
import tempfile
import time
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import next_wave
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from playwright.sync_api import expect
from support import browser
from support.stored_runs import nodes, slow_sender, store

from . import measuring
from .figures import Figures

LARGE, TENTH = 256, 81  # 65,280 and 6,480 pairs
SLOW, TURNS = "gpu-007", 3
READ_AND_DECODE = """
import json, os, sys
for folder, _, names in os.walk(sys.argv[1]):
    for name in names:
        with open(os.path.join(folder, name)) as file:
            json.load(file) if name.endswith(".json") else file.read()
"""


def write_run(folder, size):
    """READ and WRITE on all pairs, with one slow node. No two tests have the same figures."""
    noise, slowed = random.Random(size), slow_sender(SLOW)

    def outcome(test):
        return {"gb_s": slowed(test).get("gb_s", 47.5) * noise.gauss(1, 0.005)}

    store(folder, nodes([f"gpu-{number:03d}" for number in range(size)]), outcome)


def analysis(run):
    report = run.with_suffix(".report")
    cost = measuring.of_analysis(run, report)
    assert (report / "bad-nodes.txt").read_text() == f"{SLOW}\n"
    return cost


def median(costs):
    return measuring.Cost(*map(statistics.median, zip(*costs, strict=True)))


def compare(small, large, figures):
    turns = [
        (analysis(small), analysis(large), measuring.of_python(READ_AND_DECODE, large))
        for _ in range(TURNS)
    ]
    tenth, whole, plain = map(median, zip(*turns, strict=True))
    what = f"{LARGE} nodes ({whole.seconds:.1f} s) against"
    reading = f"{what} reading their files ({plain.seconds:.1f} s)"
    figures.at_most(reading, whole.seconds / plain.seconds, 5)
    figures.at_most(f"{what} {TENTH} ({tenth.seconds:.1f} s)", whole.seconds / tenth.seconds, 12)
    memory = f"their memory ({whole.megabytes:.0f} MB, {tenth.megabytes:.0f} MB)"
    figures.at_most(memory, whole.megabytes / tenth.megabytes, 12)
    figures.at_most(f"the memory of {LARGE} nodes, MB", whole.megabytes, 1000)


def waves(run, figures):
    """As a playbook chooses its retests: after the tests, and again after each wave."""
    folder, seconds = RunFolder(run), []
    with tempfile.TemporaryDirectory() as memory:
        for _ in range(2):
            started = time.perf_counter()
            next_wave(folder, set(folder.info["nodes"]), Path(memory))
            seconds.append(time.perf_counter() - started)
    first, later = seconds
    what = f"choosing a later wave ({later:.1f} s) against the first ({first:.1f} s)"
    figures.at_most(what, later / first, 0.5)


def browse(report):
    started = time.perf_counter()
    with browser.chromium() as chromium, browser.opened(chromium, report) as page:
        page.mouse.click(*browser.cell_of(page.locator("svg.map").last, SLOW, "gpu-160"))
        expect(page.locator("#chosen details")).to_have_count(4)
        seconds, size = time.perf_counter() - started, report.stat().st_size
    print(f"Chromium opens {size / 1e6:.1f} MB and shows a pair's logs in {seconds:.1f} s")


def main():
    figures = Figures()
    # In memory (3 GB): on a disk, only the smaller run may still be in the page cache.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        runs = [(Path(name, str(size)), size) for size in (TENTH, LARGE)]
        with multiprocessing.Pool(2) as pool:  # a child's peak memory starts at its parent's
            pool.starmap(write_run, runs)
        (small, _), (large, _) = runs
        compare(small, large, figures)
        waves(large, figures)
        browse(large.with_suffix(".report") / "report.html")
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
