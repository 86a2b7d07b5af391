"""`nixlops run`"""

import argparse
import shlex
import sys

from ansible_collections.nixlops.bench.plugins.plugin_utils.model.text import listed
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import as_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder

from .. import api, judging, running
from ..following import Outcome
from . import flags, output, preflight, watching

HELP = "run the benchmark and give a verdict"


def declare(parser: argparse.ArgumentParser) -> None:
    flags.of_benchmark(parser, "print results.json's document")


def _leftovers(run: RunFolder) -> list[str]:
    if not (places := run.leftovers() + run.elsewhere()):
        return []
    return [
        f"The run still has files or processes on {listed(places)}. `nixlops cleanup --run-id "
        f"{shlex.quote(run.path.name)}` removes them, with this inventory and no --limit."
    ]


def _has_verdict(outcome: Outcome) -> bool:
    """Not if tags or nixlops_steps have left the benchmark out."""
    if not outcome.benchmark:
        return not outcome.succeeded  # the error is to be told
    return not outcome.only_looks and (outcome.is_new or "nixlops_verdict" in outcome.roles)


def _end_as_ansible(outcome: Outcome, is_json: bool) -> int:
    if is_json and outcome.benchmark:
        sys.stdout.writelines(as_json(judging.analyze(outcome.benchmark.path)))
    if not outcome.succeeded:
        output.to_stderr(f"nixlops: {'it was stopped' if outcome.cancelled else outcome.failure}")
    elif not (outcome.only_looks and "nixlops_verdict" in outcome.roles):  # which has said so
        output.to_stderr("Done. Nothing was measured.")
    return output.EXIT_STATUS["error"] if outcome.cancelled else outcome.exit_status


def execute(arguments: argparse.Namespace) -> int:
    playbooks = flags.request(arguments)
    if playbooks.arguments.is_check or playbooks.arguments.only_lists:
        return preflight.show(arguments, playbooks, is_plan=True)
    with (
        watching.watched(arguments, playbooks) as (story, should_cancel),
        running.played(playbooks, "full", story, should_cancel) as outcome,
    ):
        run = api.run_of(outcome) if _has_verdict(outcome) else None
    if run is None:
        return _end_as_ansible(outcome, arguments.json)
    remarks = [*output.ssh_hints(run.findings), *_leftovers(RunFolder(run.path))]
    remarks += [f"Results and logs: {run.path}", f"Report: {run.path / 'report.html'}"]
    return output.show_results(run, arguments.json, remarks)
