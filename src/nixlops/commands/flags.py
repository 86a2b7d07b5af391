"""The flags that several commands share, and the settings that they give."""

import argparse
from typing import Any

from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import (
    PREFIX,
    VARIABLES,
)

from .. import running
from ..playbook import Playbooks

_JUDGING = {
    "expected_gb_s": "the rate that a test should reach, in GB/s (50 for 400 Gbit/s)",
    "expect_rdma": "true: a fall-back to TCP or host memory fails",
    "pass_percent": "the share of its reference from which a test passes",
    "slow_percent": "the share under which it is slow",
    "ceiling_percent": "the share of the expected rate that shows a wrong path",
    "drop_percent": "the drop of a median against a baseline that fails",
    "oversubscription": "the fabric's designed ratio, such as 3:1",
    "load_floor_percent": "the share of line rate under which a load pattern fails",
    "judge_block_size": "the block size to judge (default: the largest, from 1MiB)",
    "judge_speed": "false: ask only that transfers complete",
    "judge_fleet": "false: do not judge against the fleet's median",
}
_CHOICES = (
    *("group", "suspects", "suite", "engine", "pairs", "rails", "resume"),
    *("baseline", "output_dir", "run_id", "keep_runs"),
)


def of_playbook(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [flags] [-- flags of ansible-playbook]"
    parser.epilog = "Whatever follows -- goes to ansible-playbook, as in: -- -u admin -J -f 64"
    add = parser.add_argument
    add("-i", "--inventory", action="append", help="merged if several (default: this machine)")
    add("-g", "--group", help="the group or pattern to test (default: nixl_nodes)")
    add("-l", "--limit", action="append", help="only the nodes that match this pattern")
    add("-e", "--extra-vars", action="append", default=[], help="as for ansible-playbook")
    add("-v", "--verbose", action="store_true", help="show Ansible's own output")
    add("--output-dir", help="the folder of the run folders (default: results)")
    add("--run-id", help="the name of the run folder")


def of_benchmark(parser: argparse.ArgumentParser, json_help: str) -> None:
    of_playbook(parser)
    add = parser.add_argument
    add(
        "-n",
        "--node",
        action="append",
        dest="suspects",
        metavar="NODE",
        help="test these nodes against a few healthy peers; may be repeated",
    )
    add("--suite", help="quick (default), ci, sweep, kv, or a JSON list of tests")
    add("--engine", help="auto (default), nixlbench or probe")
    add("--pairs", help="all (default), ring, sample, suspects, or a JSON list")
    add("--rails", help="auto (default), all, none, or a list of NICs")
    add(
        "--resume",
        nargs="?",
        const="latest",
        metavar="RUN",
        help="repeat only what is missing or failed in that run (default: the latest)",
    )
    add("--baseline", help="an earlier run folder, or its logs")
    add("--keep-runs", type=int, metavar="N", help="after a run, remove all but the last N")
    of_verdict(parser, json_help)


def of_verdict(parser: argparse.ArgumentParser, json_help: str) -> None:
    for name, meaning in _JUDGING.items():
        shown = f" (default: {VARIABLES[PREFIX + name]})" if name.endswith("percent") else ""
        parser.add_argument(f"--{name.replace('_', '-')}", help=meaning + shown)
    parser.add_argument("--json", action="store_true", help=json_help)


def settings(arguments: argparse.Namespace) -> dict[str, Any]:
    """Only those that are given, so that no default beats an -e or the inventory."""
    given = {name: getattr(arguments, name, None) for name in (*_CHOICES, *_JUDGING)}
    return {name: value for name, value in given.items() if value is not None}


def request(arguments: argparse.Namespace) -> Playbooks:
    extra = [f"--extra-vars={extra}" for extra in arguments.extra_vars]
    limit, further = ",".join(arguments.limit or ()), [*extra, *arguments.ansible_args]
    return running.request(arguments.inventory, None, limit, further, settings(arguments))
