"""Every fault once under each launcher, at seeded moments: faults.py LAUNCHER [SEED [WORD...]]

With words, only the faults whose names have one of them.
"""

import os
import queue
import shutil
import sys
import tempfile
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from faults import catalog
from faults.on_hosts import Hosts
from faults.trial import Trial
from testbed import engines, ssh_hosts

HOST_LANES, CLUSTER_LANES = 3, 2  # most of a trial is waiting


def inject(sites, names, seed):
    """Returns how many trials went wrong. Those keep their folders."""
    free = queue.SimpleQueue()
    for site in sites:
        free.put(site)

    def goes_wrong(name):
        site, folder = free.get(), Path(tempfile.mkdtemp(prefix="nixlops-trial-"))
        try:
            outcome = Trial(site, name, seed, folder).run()
        except Exception:
            print(f"{site.name}, {name}: WRONG, see {folder}\n{traceback.format_exc()}", flush=True)
            return True
        finally:
            free.put(site)
        print(f"{site.name}, {name}: {outcome}", flush=True)
        shutil.rmtree(folder)
        return False

    with ThreadPoolExecutor(len(sites)) as pool:
        return sum(pool.map(goes_wrong, names))


def on_hosts(names, seed):
    with ssh_hosts.running(3 * HOST_LANES) as (testbed, _):
        return inject([Hosts(testbed, lane) for lane in range(HOST_LANES)], names, seed)


def in_cluster(names, seed):
    from faults.on_kubernetes import Cluster
    from support.cluster import Namespace, make_cluster

    with tempfile.TemporaryDirectory() as folder:
        make_cluster(Path(folder))
    sites = [Cluster(Namespace(f"lane-{lane}")) for lane in range(CLUSTER_LANES)]
    partitions = [name for name in names if "partitioned" in name]  # they would hit every lane
    others = [name for name in names if name not in partitions]
    return inject(sites, others, seed) + inject(sites[:1], partitions, seed)


def main(launcher, seed="1", *words):
    if launcher == "kubernetes" and "NIXLOPS_TESTBED" not in os.environ:
        return engines.run_inside("kubernetes", __spec__.name, *sys.argv[1:])
    names = [n for n in reversed(catalog.faults(launcher)) if any(w in n for w in words or [""])]
    wrong = {"host": on_hosts, "kubernetes": in_cluster}[launcher](names, seed)
    print(f"{launcher}: {len(names)} injections with seed {seed}, {wrong} went wrong")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
