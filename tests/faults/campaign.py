"""Inject each of a launcher's faults once, in several lanes, since most of a trial is waiting."""

import argparse
import queue
import shutil
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from . import catalog
from .trial import Trial


def choose(launcher):
    """The names of the faults and the seed, from the command line."""
    parser = argparse.ArgumentParser()
    parser.add_argument("--seed", default="1", help="chooses each fault's node and moment")
    parser.add_argument("words", nargs="*", help="only the faults whose names have one of these")
    given = parser.parse_args()
    slowest_first = reversed(catalog.faults(launcher))
    return [n for n in slowest_first if any(word in n for word in given.words or [""])], given.seed


def inject(sites, names, seed):
    """Returns how many trials went wrong. Those keep their folders."""
    free = queue.SimpleQueue()
    for site in sites:
        free.put(site)

    def goes_wrong(name):
        site, folder = free.get(), Path(tempfile.mkdtemp(prefix="nixlops-trial-"))
        try:
            outcome = Trial(site, name, seed, folder, is_timed=True).run()
        except Exception:
            print(f"{site.name}, {name}: WRONG, see {folder}\n{traceback.format_exc()}", flush=True)
            return True
        finally:
            free.put(site)
        print(f"{site.name}, {name}: {outcome}", flush=True)
        shutil.rmtree(folder)
        return False

    with ThreadPoolExecutor(len(sites)) as pool:
        wrong = sum(pool.map(goes_wrong, names))
    print(f"{len(names)} injection(s) with seed {seed}, and {wrong} went wrong")
    return wrong
