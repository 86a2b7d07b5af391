"""`nixlops cleanup`"""

import argparse

from .. import running
from ..display.story import Warnings
from . import flags, output, watching

HELP = "remove what a run left on the nodes"
declare = flags.of_playbook


def execute(arguments: argparse.Namespace) -> int:
    playbooks = flags.request(arguments)
    if playbooks.arguments.only_lists:
        return watching.listing(playbooks, "cleanup")
    is_verbose = watching.is_verbose(arguments, playbooks)
    running.clean_up(playbooks, Warnings(output.to_stderr, is_verbose))
    if playbooks.arguments.is_check:
        print("Nothing was removed, because of --check.")
    else:
        print("Nothing is left of the run on its nodes.")
    return 0
