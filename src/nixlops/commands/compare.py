"""`nixlops compare`"""

import argparse

from . import analyze

HELP = "judge a run against an earlier one"
execute = analyze.execute


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("baseline", metavar="A", help="the earlier run folder, or its logs")
    parser.add_argument("paths", nargs=1, metavar="B", help="the later one")
    analyze.declare_judging(parser)
