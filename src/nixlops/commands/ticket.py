"""`nixlops ticket`"""

import argparse

from ..tickets import ticket

HELP = "pack one finding for a vendor"


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("run", nargs="?", metavar="RUN", help="its folder or id (default: the latest with results)")
    add("--node", help="the finding that names this node")
    add("--finding", type=int, metavar="NUMBER", help="the finding of this number in the list")
    add("--to", default=".", metavar="PATH", help="a new file, or a folder (default: this one)")
    add("--output-dir", default="results", help="the folder of the run folders (default: results)")


def execute(arguments: argparse.Namespace) -> int:
    chosen = {name: getattr(arguments, name) for name in ("node", "finding", "to", "output_dir")}
    print(ticket(arguments.run, **chosen))
    return 0
