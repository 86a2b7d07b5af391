"""The `nixlops` command. Exit status: 0 pass, 1 fail, 2 could not run."""

import argparse
import contextlib
import importlib
import shlex
import sys
from collections.abc import Sequence
from importlib.metadata import version

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError

from . import arguments as for_ansible
from .commands.output import EXIT_STATUS, to_stderr

# To its module, which has HELP, declare(parser) and execute(arguments) -> exit status.
COMMANDS = {
    "run": ".commands.run",
    "preflight": ".commands.preflight",
    "plan": ".commands.plan",
    "cleanup": ".commands.cleanup",
    "analyze": ".commands.analyze",
    "compare": ".commands.compare",
    "history": ".commands.history",
    "ticket": ".commands.ticket",
    "kv": ".commands.kv",
    "kind": ".commands.kind",
}
_PASS_ON = ("run", "preflight", "plan", "cleanup")  # whatever follows `--`, to ansible-playbook


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    """Where the words name a command, only its module is imported."""
    parser = argparse.ArgumentParser(
        prog="nixlops",
        description="Benchmark NIXL transfers between the nodes of a GPU cluster.",
        epilog="Exit status: 0 pass, 1 fail, 2 could not run.",
    )
    parser.add_argument("--version", action="version", version=version("nixlops"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name in [word for word in words[:1] if word in COMMANDS] or COMMANDS:
        module = importlib.import_module(COMMANDS[name], __package__)
        command = commands.add_parser(name, help=module.HELP, description=module.HELP)
        command.set_defaults(execute=module.execute)
        module.declare(command)
    return parser


def _hint(command: str, unknown: list[str]) -> str:
    with contextlib.suppress(NixlopsError):
        if not for_ansible.read(unknown).playbooks:
            return f". Ansible's flags go after --: nixlops {command} ... -- {shlex.join(unknown)}"
    return ""


def _parse(words: list[str]) -> argparse.Namespace:
    parser = _parser(words)
    if not words or words[0] not in _PASS_ON:
        return parser.parse_args(words)
    end = words.index("--") if "--" in words else len(words)
    arguments, unknown = parser.parse_known_args(words[:end])
    if unknown:
        hint = _hint(arguments.command, unknown)
        raise NixlopsError(f"unrecognized arguments: {shlex.join(unknown)}{hint}")
    arguments.ansible_args = words[end + 1 :]
    return arguments


def main(argv: Sequence[str] | None = None) -> int:
    try:
        arguments = _parse(list(sys.argv[1:] if argv is None else argv))
        return int(arguments.execute(arguments))
    except (NixlopsError, OSError) as error:
        to_stderr(f"nixlops: {error}")
    except KeyboardInterrupt:
        to_stderr("\nnixlops: interrupted")
    return EXIT_STATUS["error"]
