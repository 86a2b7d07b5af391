"""`nixlops history`"""

import argparse
import sys
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files, history_words

from ..trends import history

HELP = "show the trends over the runs in a folder, and name what has declined"


def declare(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exit status: 0 no decline is named, 1 one is, 2 could not run."
    add = parser.add_argument
    add("folder", nargs="?", default="results", help="that of the run folders (default: results)")
    add("--output-dir", help="write history.html and history.json here (default: that folder)")
    add("--json", action="store_true", help="print history.json's document")


def execute(arguments: argparse.Namespace) -> int:
    output_dir = Path(arguments.output_dir or arguments.folder)
    found = history(arguments.folder, output_dir=output_dir)
    print(f"Page: {output_dir / 'history.html'}", file=sys.stderr)
    sys.stdout.writelines(
        files.history_as_json(found) if arguments.json else [history_words.summary(found), "\n"]
    )
    return 1 if found.declines else 0
