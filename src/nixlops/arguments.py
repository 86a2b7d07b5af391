"""The user's arguments for ansible-playbook, as Ansible itself reads them."""

import json
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError

_READER = "ansible_collections.nixlops.bench.plugins.plugin_utils.task.command_line"
_LISTING = ("--help", "--version", "--syntax-check", "--list-hosts", "--list-tags", "--list-tasks")
_CHOOSING = ("--tags", "--skip-tags", "--start-at-task")
_OF_OUR_PROCESS = re.compile(r"[=@](-|/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+)$")
_READING = ("--extra-vars", "--inventory", "--private-key", "--vault-id", "-password-file")


@dataclass(frozen=True)
class Arguments:
    options: list[str]  # each `--name` or `--name=value`, by its first long name
    playbooks: list[str]  # that go before ours
    # The rest also takes in ansible.cfg and the environment.
    ask_pass: bool
    become_ask_pass: bool
    ask_vault_pass: bool
    verbosity: int
    vault_ids: list[str]
    configured_vault_ids: list[str]
    has_forks: bool
    collections: list[str]

    def values(self, name: str) -> list[str]:
        parts = (option.partition("=") for option in self.options)
        return [value for own, _, value in parts if own == name]

    @property
    def is_check(self) -> bool:
        return "--check" in self.options

    @property
    def only_lists(self) -> bool:
        """Whether Ansible is to answer a question, and run no task."""
        return any(name in self.options for name in _LISTING)

    def plus(self, *options: str) -> "Arguments":
        return replace(self, options=[*self.options, *options])

    def for_all_tasks(self) -> "Arguments":
        """Without those that choose among tasks, and could skip a clean-up."""
        kept = [option for option in self.options if option.partition("=")[0] not in _CHOOSING]
        return replace(self, options=kept)


def read(given: Sequence[str]) -> Arguments:
    """Raises for those that Ansible rejects, and for those that need this process's input."""
    command, asked = [sys.executable, "-P", "-m", _READER], json.dumps(list(map(str, given)))
    answer = subprocess.run(command, input=asked, capture_output=True, text=True, check=False)
    if answer.returncode:
        raise NixlopsError(answer.stderr.strip())
    arguments = Arguments(**json.loads(answer.stdout.splitlines()[-1]))
    if "--step" in arguments.options:
        raise NixlopsError("--step asks before each task, which only ansible-playbook itself can")
    for option in arguments.options:
        name = option.partition("=")[0]
        if name.endswith(_READING) and (stream := _OF_OUR_PROCESS.search(option)):
            raise NixlopsError(
                f"{name} cannot read {stream[1]}, since the playbook does not share this "
                "process's input; give it a file, or for a password a script or a prompt"
            )
    return arguments
