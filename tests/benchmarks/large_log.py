"""The memory that `nixlops analyze` needs for a log of 1 GB."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from support.runs import read_results
from support.stored_runs import initiator_log

from .figures import Figures

LOG_BYTES = 10**9


def write_log(path):
    """A test's output, with UCX's debug lines between its two rows. No two lines are alike."""
    *head, last_row = initiator_log("gpu01", 47.5).splitlines(keepends=True)
    with path.open("w") as log:
        size, number = log.write("".join(head)), 0
        while size < LOG_BYTES:
            number += 1
            size += log.write(
                f"[1757492049.{number:06d}] [gpu01:627036:0]  ucp_request.inl:{number % 999}  UCX  "
                f"REQ   req 0x{number:012x}: completing send request on ep 0x7f3a5c0, lane "
                f"{number % 4} of rc_mlx5/mlx5_0:1, length 67108864, status Success\n"
            )
        log.write(last_row)


def main():
    figures = Figures()
    with tempfile.TemporaryDirectory() as name:
        log, report = Path(name, "initiator.log"), Path(name, "report")
        write_log(log)
        command = [
            Path(sys.executable).with_name("nixlops"),
            "analyze",
            log,
            "--output-dir",
            report,
        ]
        started = time.monotonic()
        usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)[2]
        seconds, [test] = time.monotonic() - started, read_results(report)["tests"]
    assert (test["status"], len(test["rows"])) == ("pass", 2)
    figures.at_most(
        f"a log of 1 GB, read in {seconds:.0f} s, MB", usage.ru_maxrss * 1024 / 1e6, 200
    )
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
