"""The `nixlops` command. Exit status: 0 pass, 1 fail, 2 could not run."""

import argparse
import contextlib
import signal
import sys
import threading
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.results import Results
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.files import as_json
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.terminal import results_text
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.variables import (
    PREFIX,
    VARIABLES,
)

from . import api, judging, kind, kv

_EXIT_STATUS = {"pass": 0, "fail": 1, "error": 2}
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
    "suite",
    "engine",
    "pairs",
    "rails",
    "load",
    "resume",
    "baseline",
    "output_dir",
    "run_id",
)
_SETTINGS = (*_CHOICES, *_JUDGING)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="nixlops",
        description="Benchmark NIXL transfers between the nodes of a GPU cluster.",
        epilog="Exit status: 0 pass, 1 fail, 2 could not run.",
    )
    parser.add_argument("--version", action="version", version=version("nixlops"))
    commands = parser.add_subparsers(dest="command", required=True)
    run = commands.add_parser("run", help="run the benchmark and give a verdict")
    analyze = commands.add_parser("analyze", help="judge a run folder or loose logs")
    compare = commands.add_parser("compare", help="judge a run against an earlier one")
    cleanup = commands.add_parser("cleanup", help="remove what a run left on the nodes")
    kv.declare(commands.add_parser("kv", help="size the KV cache of a model, without a cluster"))
    kind.declare(commands.add_parser("kind", help="list kind clusters, or the GPUs of one"))
    for command in (run, cleanup):
        add = command.add_argument
        add("-i", "--inventory", action="append", help="merged if several (default: this machine)")
        add("-l", "--limit", action="append", help="only the nodes that match this pattern")
        add("-e", "--extra-vars", action="append", default=[], help="as for ansible-playbook")
        add("-v", "--verbose", action="store_true", help="show Ansible's own output")
        add("--output-dir", help="the folder of the run folders (default: results)")
        add("--run-id", help="the name of the run folder")
    run.add_argument("--suite", help="quick (default), ci, sweep, kv, or a JSON list of tests")
    run.add_argument("--engine", help="auto (default), nixlbench or probe")
    run.add_argument("--pairs", help="all (default), ring, sample, suspects, or a JSON list")
    run.add_argument("--rails", help="auto (default), all, none, or a list of NICs")
    run.add_argument(
        "--resume",
        nargs="?",
        const="latest",
        metavar="RUN",
        help="repeat only what is missing or failed in that run (default: the latest)",
    )
    analyze.add_argument(
        "paths", nargs="+", metavar="PATH", help="a run folder, logs, or - for stdin"
    )
    compare.add_argument("baseline", metavar="A", help="the earlier run folder, or its logs")
    compare.add_argument("paths", nargs=1, metavar="B", help="the later one")
    for command in (run, analyze):
        command.add_argument("--baseline", help="an earlier run folder, or its logs")
    for command in (analyze, compare):
        command.add_argument("--output-dir", help="write report.html and the other results here")
    for command in (run, analyze, compare):
        for name, meaning in _JUDGING.items():
            default = VARIABLES[PREFIX + name]
            shown = f" (default: {default})" if name.endswith("percent") else ""
            command.add_argument(f"--{name.replace('_', '-')}", help=meaning + shown)
        command.add_argument("--json", action="store_true", help="print results.json's document")
    return parser


def _to_stderr(message: object) -> None:
    with contextlib.suppress(OSError):  # a closed terminal must not end the clean-up
        print(message, file=sys.stderr, flush=True)


def _warnings_to_stderr(text: str) -> None:
    if text.startswith("[WARNING]"):
        _to_stderr(text)


def _settings(arguments: argparse.Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name, None) for name in _SETTINGS}
    return {name: value for name, value in given.items() if value is not None}


def _playbook_arguments(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "inventory": arguments.inventory,
        "limit": ",".join(arguments.limit or ()),
        "ansible_args": [f"--extra-vars={extra}" for extra in arguments.extra_vars],
        "on_output": _to_stderr if arguments.verbose else _warnings_to_stderr,
        **_settings(arguments),
    }


def _run(arguments: argparse.Namespace) -> Results:
    cancel = threading.Event()
    is_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    for signum in (signal.SIGINT, signal.SIGTERM, *([] if is_nohup else [signal.SIGHUP])):
        signal.signal(signum, lambda *_: cancel.set())
    on_progress = None if arguments.verbose else _to_stderr
    run = api.run(on_progress=on_progress, cancel=cancel, **_playbook_arguments(arguments))
    _to_stderr(f"Results and logs: {run.path}\nReport: {run.path / 'report.html'}")
    return run


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _parser().parse_args(argv)
    try:
        if arguments.command == "cleanup":
            api.cleanup(**_playbook_arguments(arguments))
            print("Nothing is left of the run on its nodes.")
            return 0
        if arguments.command == "kind":
            print(kind.answer(arguments))
            return 0
        if arguments.command == "kv":
            print(kv.answer(arguments))
            return 0
        if arguments.command == "run":
            results = _run(arguments)
        else:
            results = judging.analyze(*arguments.paths, **_settings(arguments))
    except (NixlopsError, OSError) as error:
        _to_stderr(f"nixlops: {error}")
        return _EXIT_STATUS["error"]
    sys.stdout.writelines(as_json(results) if arguments.json else [results_text(results), "\n"])
    return _EXIT_STATUS[results.status]
