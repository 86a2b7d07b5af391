"""`nixlops analyze`"""

import argparse

from ansible_collections.nixlops.bench.plugins.plugin_utils.store.sharing import without_collection

from .. import judging
from . import flags, output

HELP = "judge a run folder or loose logs"


def declare_judging(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output-dir", help="write report.html and the other results here")
    flags.of_verdict(parser, "print results.json's document")


def declare(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", metavar="PATH", help="a run folder, logs, or - for stdin")
    add("--baseline", help="an earlier run folder, or its logs")
    declare_judging(parser)


@without_collection()
def execute(arguments: argparse.Namespace) -> int:
    results = judging.analyze(*arguments.paths, **flags.settings(arguments))
    return output.show_results(results, arguments.json)
