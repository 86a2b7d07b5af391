"""What a repeated `make run` costs, against an empty playbook in the same run."""

import contextlib
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
REPEATS = 5
MAX_RATIO = 20
MAX_MB = 300


def tree_mb(pid):
    """Resident memory of a process and all below it. Shared pages count once per process.

    Workers, engines and etcd belong to the node, and do not count.
    """
    with contextlib.suppress(OSError, IndexError):
        process = Path("/proc", str(pid))
        if b"NIXLOPS_OWNER=" in (process / "environ").read_bytes():
            return 0
        own = int((process / "status").read_text().split("VmRSS:")[1].split()[0]) * 1024 / 1e6
        tasks = process.glob("task/*/children")
        return own + sum(tree_mb(child) for task in tasks for child in task.read_text().split())
    return 0


def start(command):
    quiet = {
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.DEVNULL,
        "stderr": subprocess.DEVNULL,
    }
    return subprocess.Popen(command, cwd=ROOT, start_new_session=True, **quiet)


def seconds(command):
    started = time.perf_counter()
    if start(command).wait():
        sys.exit(f"{command} failed")
    return time.perf_counter() - started


def peak_mb(command):
    process, peak = start(command), 0
    while process.poll() is None:
        peak = max(peak, tree_mb(process.pid))
        time.sleep(0.02)
    return peak


def main():
    with tempfile.TemporaryDirectory() as folder:
        playbook = Path(folder, "empty.yml")
        playbook.write_text("- hosts: nixl_nodes\n  gather_facts: false\n")
        empty = [Path(sys.executable).with_name("ansible-playbook"), playbook]
        run = ["make", "run", f"ARGS=-e nixlops_engine=probe -e nixlops_output_dir={folder}"]
        seconds(run)  # the first run fills the caches
        timings = [(seconds(empty), seconds(run)) for _ in range(REPEATS)]
        memory = peak_mb(run)
    empty_seconds, run_seconds = map(statistics.median, zip(*timings, strict=True))
    ratio = run_seconds / empty_seconds
    print(f"empty playbook {empty_seconds:.2f} s, make run {run_seconds:.2f} s")
    print(f"ratio {ratio:.1f} (at most {MAX_RATIO}), controller {memory:.0f} MB (under {MAX_MB})")
    sys.exit(ratio > MAX_RATIO or memory >= MAX_MB)


if __name__ == "__main__":
    main()
