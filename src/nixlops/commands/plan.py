"""`nixlops plan`"""

import argparse

from . import flags, preflight

HELP = "say what a run would test, and how long it would take; changes and leaves nothing"
declare = preflight.declare


def execute(arguments: argparse.Namespace) -> int:
    return preflight.show(arguments, flags.request(arguments), is_plan=True)
