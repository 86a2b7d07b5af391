"""How ansible-playbook would take some arguments, under the user's configuration.

A program of its own, since importing Ansible patches the standard library. It reads a JSON list,
and prints a JSON object.
"""

import argparse
import json
import sys
from typing import Any, NoReturn

from ansible import constants
from ansible.cli.playbook import PlaybookCLI

_ANSWERED_AT_ONCE = ("--help", "--version")
_SWITCHES = ("ask_pass", "become_ask_pass", "ask_vault_pass", "verbosity", "vault_ids")


def _refuse(message: str) -> NoReturn:
    sys.exit(f"ansible-playbook: {message}")


class _Spell(argparse.Action):
    """Notes an option by its first long name, however it was shortened or joined with others."""

    def __call__(self, _: Any, found: argparse.Namespace, value: Any, __: Any = None) -> None:
        name = next(name for name in self.option_strings if name.startswith("--"))
        found.options.append(name if self.nargs == 0 else f"{name}={value}")


def _read(arguments: list[str]) -> dict[str, Any]:
    command = PlaybookCLI(["ansible-playbook"])
    command.init_parser()
    parser: Any = command.parser
    speller: Any = argparse.ArgumentParser(add_help=False)
    parser.error = speller.error = _refuse
    for action in (action for action in parser._actions if action.option_strings):
        speller.add_argument(*action.option_strings, action=_Spell, nargs=action.nargs)
    speller.add_argument("playbooks", nargs="*")
    found = speller.parse_intermixed_args(arguments, argparse.Namespace(options=[]))
    taken = parser.parse_args([*(o for o in found.options if o not in _ANSWERED_AT_ONCE), "any"])
    config: Any = constants.config
    return {
        "options": found.options,
        "playbooks": found.playbooks,
        **{name: getattr(taken, name) for name in _SWITCHES},
        "configured_vault_ids": config.get_config_value("DEFAULT_VAULT_IDENTITY_LIST"),
        "has_forks": config.get_config_value_and_origin("DEFAULT_FORKS")[1] != "default",
        "collections": config.get_config_value("COLLECTIONS_PATHS"),
    }


if __name__ == "__main__":
    print(json.dumps(_read(json.load(sys.stdin))))
