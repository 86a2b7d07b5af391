"""python -m testbed prepare, check SCENARIO, or up|down SCENARIO FOLDER, from the folder `tests`.

`check` exits 77, loudly, if this machine lacks what the scenario needs. `up` writes
FOLDER/hosts.yml, an inventory. `share SCENARIO COMMAND...` starts that scenario's container
testbed, and every scenario that the command runs gets this one instead of its own.
"""

import functools
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

from support import browser

from . import cgroups, engines, first_process, gpu_hosts, slurm_hosts, ssh_hosts, trees

SHARED = "NIXLOPS_SHARED_TESTBED"
OVER_SSH = {
    **dict.fromkeys(("ssh", "ssh_faults", "verdict"), ssh_hosts),
    "slurm": slurm_hosts,
    "toolkit": gpu_hosts,
}


def lack(scenario):
    if scenario in ("default", "elastic"):
        return None
    if (
        os.geteuid()
        or subprocess.run([*first_process.UNSHARE, "--uts", "--ipc", "true"]).returncode
    ):
        return "root, to make namespaces for its hosts"
    if OVER_SSH.get(scenario) not in (ssh_hosts, slurm_hosts) and platform.machine() != "x86_64":
        return "an x86_64 kernel"
    if scenario in engines.WITH_CLUSTER and not shutil.which("micromamba"):
        return "micromamba, for conda-forge's Kubernetes"
    return None


def prepare():
    """Take apt's lock and the cache's now, since tests that run side by side would meet on them."""
    if not lack("image"):
        ssh_hosts.provide_packages()
        slurm_hosts.packages()
        trees.provide_mmdebstrap()
        trees.prometheus()
        browser.find_chromium()


def share(scenario, command):
    call = functools.partial(subprocess.call, close_fds=False)  # by which make counts its jobs
    if lack(scenario):  # each scenario will say so
        return call(command)
    # Scenarios that take turns are the longest part of `make test`, so they get the CPU first.
    with engines.running(scenario) as folder, cgroups.weighted(4) as preferred:
        return call([*preferred, *command], env=os.environ | {SHARED: str(folder)})


def main(command, scenario=None, folder=None, *further):
    if command == "prepare":
        prepare()
    elif command == "share":
        sys.exit(share(scenario, [folder, *further]))
    elif command == "check":
        if needed := lack(scenario):
            print(f"\n*** SKIPPED: scenario {scenario} needs {needed} ***\n")
            sys.exit(77)
    elif command == "down" and Path(folder).is_symlink():
        Path(folder).unlink()
    elif command == "up" and SHARED in os.environ:
        Path(folder).symlink_to(os.environ[SHARED])
    elif command == "down":
        OVER_SSH.get(scenario, engines).down(Path(folder))
    elif scenario == "verdict":
        ssh_hosts.up(Path(folder), 6)
    elif scenario in OVER_SSH:
        OVER_SSH[scenario].up(Path(folder))
    else:
        engines.up(Path(folder), scenario)


main(*sys.argv[1:])
