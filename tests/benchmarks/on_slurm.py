"""full.yml on three free nodes under Slurm, against the same plan on the same nodes over SSH."""

import statistics
import sys
import tempfile
from pathlib import Path

from support.runs import ROOT, read_results
from testbed import slurm_hosts

from .overhead import seconds

REPEATS = 3
MAX_RATIO = 1.5
# The launcher's own cost shows most where the tests take no time.
PLANS = {
    "4 MiB blocks": [],
    "64 KiB blocks": [
        '-e={"nixlops_options":{"max_block_size":65536,"num_iter":4}}',
        "-e=nixlops_judge_speed=false",
    ],
}


def timed(folder, *arguments):
    command = [Path(sys.executable).with_name("ansible-playbook"), ROOT / "playbooks/full.yml"]
    taken = seconds([*command, f"-e=nixlops_output_dir={folder}", *arguments])
    assert [test["status"] for test in read_results(folder / "latest")["tests"]] == ["pass"] * 12
    return taken


def ratio(folder, testbed, name):
    ways = (
        [f"--inventory={testbed}/hosts.yml", f"--limit={','.join(slurm_hosts.NODES)}"],
        [f"--inventory={testbed}/slurm.yml"],
    )
    timings = [[timed(folder, *way, *PLANS[name]) for way in ways] for _ in range(REPEATS)]
    over_ssh, on_slurm = map(statistics.median, zip(*timings, strict=True))
    print(
        f"{name}: SSH {over_ssh:.1f} s, Slurm {on_slurm:.1f} s, "
        f"ratio {on_slurm / over_ssh:.2f} (at most {MAX_RATIO})"
    )
    return on_slurm / over_ssh


def main():
    with tempfile.TemporaryDirectory() as name:
        folder, testbed = Path(name), Path(name, "testbed")
        try:
            slurm_hosts.up(testbed)
            ratios = [ratio(folder, testbed, plan) for plan in PLANS]
        finally:
            slurm_hosts.down(testbed)
    sys.exit(max(ratios) > MAX_RATIO)


if __name__ == "__main__":
    main()
