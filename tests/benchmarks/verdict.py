"""The verdict's accuracy on simulated clusters, and its cost on 256 nodes."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from playwright.sync_api import expect
from support import browser
from support.simulation import noisy_healthy_cluster, random_cluster, score
from support.stored_runs import nodes, slow_sender, store

CLUSTERS = 1000
NEVER = ("healthy_nodes_blamed", "false_passes", "false_failures", "other_links_named")
LARGE, TENTH = 256, 81  # 65,280 and 6,480 pairs
MAX_RATIO, MAX_BYTES = 15, 10**9


def is_accurate():
    with multiprocessing.Pool() as pool:
        total = sum(pool.map(score, map(random_cluster, range(CLUSTERS)), 10), Counter())
    print(", ".join(f"{name} {total[name]}" for name in dict.fromkeys((*total, *NEVER))))
    return total["named"] >= 0.99 * total["identifiable"] and not any(total[n] for n in NEVER)


def bears_noise():
    with multiprocessing.Pool() as pool:
        clusters = map(noisy_healthy_cluster, range(CLUSTERS))
        total = sum(pool.map(score, clusters, 10), Counter())
    print(f"With 5% noise, {total['false_failures']} of {CLUSTERS} healthy clusters fail")
    return total["false_failures"] <= 1 and not total["healthy_nodes_blamed"]


def judge_and_report(folder, size):
    """Seconds and peak bytes, for READ and WRITE on all pairs with one slow node."""
    run, names = folder / str(size), [f"gpu-{number:03d}" for number in range(size)]
    writer = multiprocessing.Process(target=store, args=(run, nodes(names), slow_sender(names[7])))
    writer.start()  # apart, since a child's peak memory starts at its parent's
    writer.join()
    command = [Path(sys.executable).with_name("nixlops"), "analyze", run, "--output-dir", run]
    started = time.monotonic()
    usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
    seconds, peak = time.monotonic() - started, usage.ru_maxrss * 1024
    assert (run / "bad-nodes.txt").read_text() == f"{names[7]}\n"
    page = (run / "report.html").stat().st_size
    print(f"{size} nodes: {seconds:.1f} s, {peak / 1e6:.0f} MB, a page of {page / 1e6:.1f} MB")
    return seconds, peak


def scales():
    # In memory (3 GB): on a disk, only the smaller run may still be in the page cache.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as name:
        (small, _), (large, peak) = (judge_and_report(Path(name), n) for n in (TENTH, LARGE))
        print(f"ratio {large / small:.1f} (at most {MAX_RATIO})")
        started, report = time.monotonic(), Path(name, str(LARGE), "report.html")
        with browser.chromium() as chromium, browser.opened(chromium, report) as page:
            page.mouse.click(*browser.cell_of(page.locator("svg.map").last, "gpu-007", "gpu-160"))
            expect(page.locator("#chosen details")).to_have_count(4)
            print(f"Chromium shows a pair's logs after {time.monotonic() - started:.1f} s")
    return large / small <= MAX_RATIO and peak < MAX_BYTES


if __name__ == "__main__":
    sys.exit(not all([scales(), is_accurate(), bears_noise()]))
