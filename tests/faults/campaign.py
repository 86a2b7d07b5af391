"""Inject each of a launcher's faults, in several lanes, since most of a trial is waiting."""

import argparse
import queue
import shutil
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import catalog
from .trial import Trial
from .workloads import WORKLOADS


def choose(launcher):
    """The trials, from the command line. Three seeds in a row give each fault each workload."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--seeds", default="1", help="such as 1,2,3; they choose the moments")
    parser.add_argument("words", nargs="*", help="only the faults whose names have one of these")
    given, workloads = parser.parse_args(), list(WORKLOADS)
    slowest_first = list(reversed(catalog.faults(launcher)))
    return [
        (name, seed, workloads[(number + seed) % len(workloads)])
        for seed in map(int, given.seeds.split(","))
        for number, name in enumerate(slowest_first)
        if any(word in name for word in given.words or [""])
    ]


def inject(sites, trials):
    """Returns how many trials went wrong. Those keep their folders."""
    free = queue.SimpleQueue()
    for site in sites:
        free.put(site)

    def goes_wrong(name, seed, workload):
        site, folder = free.get(), Path(tempfile.mkdtemp(prefix="nixlops-trial-"))
        title = f"{site.name}, seed {seed}, {workload}, {name}"
        try:
            outcome = Trial(site, name, seed, folder, workload, is_timed=True).run()
        except Exception:
            print(f"{title}: WRONG, see {folder}\n{traceback.format_exc()}", flush=True)
            return True
        finally:
            free.put(site)
        print(f"{title}: {outcome}", flush=True)
        shutil.rmtree(folder)
        return False

    with ThreadPoolExecutor(len(sites)) as pool:
        wrong = sum(pool.map(lambda trial: goes_wrong(*trial), trials))
    print(f"{len(trials)} injection(s), and {wrong} went wrong")
    return wrong
