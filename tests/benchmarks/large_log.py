"""What `nixlops analyze` takes for a log full of UCX's debug lines: time, and memory."""

import statistics
import sys
import tempfile
from pathlib import Path

from support.runs import read_results
from support.stored_runs import initiator_log

from . import measuring
from .figures import Figures

TURNS = 5
READ_LINES = "import sys\nfor line in open(sys.argv[1]): pass"


def write_log(path, wanted):
    """A test's output, with UCX's debug lines between its two rows. No two lines are alike."""
    *head, last_row = initiator_log("gpu01", 47.5).splitlines(keepends=True)
    with path.open("w") as log:
        size, number = log.write("".join(head)), 0
        while size < wanted:
            number += 1
            size += log.write(
                f"[1757492049.{number:06d}] [gpu01:627036:0]  ucp_request.inl:{number % 999}  UCX  "
                f"REQ   req 0x{number:012x}: completing send request on ep 0x7f3a5c0, lane "
                f"{number % 4} of rc_mlx5/mlx5_0:1, length 67108864, status Success\n"
            )
        log.write(last_row)


def analysis(log):
    report = log.with_name("report")
    cost = measuring.of_analysis(log, report)
    [test] = read_results(report)["tests"]
    assert (test["status"], len(test["rows"])) == ("pass", 2)
    return cost


def main():
    figures = Figures()
    with tempfile.TemporaryDirectory() as name:
        log = Path(name, "initiator.log")
        write_log(log, 10**8)
        turns = [(analysis(log), measuring.of_python(READ_LINES, log)) for _ in range(TURNS)]
        ours, plain = (statistics.median(turn[side].seconds for turn in turns) for side in (0, 1))
        what = f"100 MB, analysed ({ours:.2f} s) against its lines read ({plain:.2f} s)"
        figures.at_most(what, ours / plain, 10)
        write_log(log, 10**9)
        cost = analysis(log)
    figures.at_most(f"1 GB, analysed in {cost.seconds:.1f} s, MB", cost.megabytes, 200)
    return figures.missed


if __name__ == "__main__":
    sys.exit(main())
