"""A stand-in for NIXL's elastic.py. It moves no data, and prints that test's lines for a plan.

STANDIN_FLAGS lists the flags that its version has beyond the oldest. STANDIN_FAULT is
`crash RANK PHASE`, `sigterm RANK PHASE`, `spare RANK PHASE` or `hang`.
"""

import argparse
import json
import os
import shutil
import sys
import time
from pathlib import Path

CURRENT = "--disable-ll-nvlink --timeout-ms= --validate-phase-failures"


def install(folder):
    """Returns the script, and the folder for PYTHONPATH that holds an empty nixl_ep."""
    script = folder / "ep/tests/elastic/elastic.py"
    script.parent.mkdir(parents=True)
    shutil.copy(__file__, script)
    (folder / "ep/nixl_ep.py").touch()
    return script, folder / "ep"


def life(phases, rank, process, first, fault):
    """The lines of one process, and its exit code."""
    kind, where = fault[0], tuple(map(int, fault[1:]))
    own = f"global_rank={rank}, local_rank={rank} ->"
    lines = [f"Process {process} -> global_rank={rank}, local_rank={rank}"]
    sigterm = f"SIGTERM (15) received for process {4000 + process}! releasing rank and exiting..."
    for number, phase in list(enumerate(phases))[first:]:
        lines.append(f"{own} start phase {number}")
        if where == (rank, number) and kind != "spare":
            return (lines, -11) if kind == "crash" else ([*lines, sigterm], 0)
        if rank and -rank in phase:
            lines.append(f"[rank {rank}] Killing rank during dispatch/combine")
            if where != (rank, number):
                return [*lines, sigterm], 0
        elif rank not in phase:
            lines.append(f"{own} this rank is being removed in this phase, exiting")
            break
        lines.append(f"[rank {rank}] Dispatch + combine bandwidth: 4{number}.50 GB/s, avg_t=9.1 us")
        failed = {-other for other in phase if other < 0 and (-other, number) != where}
        failed |= {where[0]} if where[1:] == (number,) and kind != "spare" else set()
        if failed and number > first:
            lines.append(f"{own} detected rank failures: {failed}, cleaning up...")
        lines.append(f"{own} end phase {number}")
    return [*lines, f"{own} done"], 0


def joins(phases):
    return [
        (rank, number)
        for number, phase in enumerate(phases)
        for rank in phase
        if rank >= 0 and (number == 0 or rank not in phases[number - 1])
    ]


def log(phases, fault=("none",), only=None):
    """Standard output and standard error."""
    lines, failures = [], []
    for process, (rank, first) in enumerate(joins(phases) if only is None else only):
        own, code = life(phases, rank, process, first, fault)
        lines += own
        failures += [f"worker {process} (exit code {code})"] if code else []
    errors = [f"RuntimeError: Worker processes failed: {', '.join(failures)}"] if failures else []
    return lines, errors


def claim(returning):
    """A spare process takes one rank that returns, if any is left."""
    for rank, first in returning:
        try:
            Path(f"standin-{rank}-{first}").touch(exist_ok=False)
        except FileExistsError:
            continue
        return [(rank, first)]
    return []


def main():
    parser = argparse.ArgumentParser(allow_abbrev=False)
    flags = (
        "--plan= --num-processes= --num-tokens= --num-experts-per-rank= --num-topk= --tcp-server= "
    )
    for flag in (flags + os.environ.get("STANDIN_FLAGS", CURRENT)).split():
        parser.add_argument(flag.rstrip("="), action="store" if "=" in flag else "store_true")
    arguments = parser.parse_args()
    shown = {name: value for name, value in os.environ.items() if name.startswith("UCX_")}
    print("called with", json.dumps([sys.argv[2:], shown]), flush=True)
    phases = json.loads(Path(arguments.plan).read_text())
    fault = os.environ.get("STANDIN_FAULT", "none").split()
    if fault == ["hang"]:
        time.sleep(600)
    first = sorted(dict(reversed(joins(phases))).items())
    returning = [join for join in joins(phases) if join not in first]
    lines, errors = log(phases, fault, claim(returning) if arguments.tcp_server else first)
    print(*lines, sep="\n")
    sys.exit("".join(errors) or 0)


if __name__ == "__main__":
    main()
