"""`nixlops history`: the trends over the runs in a folder."""

import argparse
import sys
from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.history import of_folder
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.history import History
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files, history_words

from .playbook import StrPath

HELP = "show the trends over the runs in a folder, and name what has declined"


def history(folder: StrPath = "results", *, output_dir: StrPath | None = None) -> History:
    """Each node's and rail's figures over the like runs in `folder`, and what has declined.

    Nothing is written unless `output_dir` is given, which gets history.html and history.json.
    """
    if output_dir is not None:
        files.check_replaceable(Path(output_dir), files.HISTORY)
    found = of_folder(Path(folder))
    if output_dir is not None:
        files.write_history(Path(output_dir), found)
    return found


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
