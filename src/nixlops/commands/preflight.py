"""`nixlops preflight`"""

import argparse
import json

from ansible_collections.nixlops.bench.plugins.plugin_utils.report.terminal import finding_text

from .. import api
from ..playbook import Playbooks
from . import flags, output, watching

HELP = "check the nodes and show the plan; changes no node"
_LAST_LINES = {"fail": "FAIL: {} node(s) failed preflight", "error": "ERROR: preflight did not end"}


def declare(parser: argparse.ArgumentParser) -> None:
    flags.of_benchmark(parser, "print the forecast, the findings and the checks as one object")


def show(arguments: argparse.Namespace, playbooks: Playbooks, is_plan: bool) -> int:
    """The steps themselves say the checks, the plan and a pass."""
    if playbooks.arguments.only_lists:
        return watching.listing(playbooks, "full" if is_plan else "preflight")
    with watching.watched(arguments, playbooks) as (story, should_cancel):
        found = api.look(playbooks, is_plan, story, should_cancel)
    say = output.to_stderr if arguments.json else output.to_stdout
    if arguments.json:
        print(json.dumps(found.to_dict(), indent=1), flush=True)
    for finding in found.findings:
        say(f"{finding.kind}: {finding_text(finding)}")
    for hint in output.ssh_hints(found.findings):
        output.to_stderr(hint)
    if not found.passed:
        nodes = {node for finding in found.findings for node in finding.nodes}
        say(_LAST_LINES[found.status].format(len(nodes)))
    return output.EXIT_STATUS[found.status]


def execute(arguments: argparse.Namespace) -> int:
    return show(arguments, flags.request(arguments), is_plan=False)
