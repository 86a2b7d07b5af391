"""Ask once for the passwords that Ansible will ask for on the playbook's own, unseen terminal.

ansible-runner types them there. So they are in no argument, variable or file.
"""

import getpass
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError

from .arguments import Arguments

# Whatever else asks, such as a password script, gets the end of input instead of waiting for ever.
UNFORESEEN = {r"[:?>] ?\Z": "\x04"}


class _Question(NamedTuple):
    prompt: str
    instead: str
    pattern: str = ""  # of Ansible's prompt, where that varies


def _questions(arguments: Arguments) -> Iterator[_Question]:
    if arguments.ask_pass:
        yield _Question("SSH password: ", "--connection-password-file")
    if arguments.become_ask_pass:
        prompt = f"BECOME password{'[defaults to SSH password]' * arguments.ask_pass}: "
        pattern = r"\b(?!SSH )[A-Z][A-Z_.]* password(\[defaults to SSH password\])?: "
        yield _Question(prompt, "--become-password-file", pattern)
    asks_for_default = arguments.ask_vault_pass
    for vault_id in dict.fromkeys([*arguments.configured_vault_ids, *arguments.vault_ids]):
        label, _, source = vault_id.partition("@") if "@" in vault_id else ("", "", vault_id)
        asks_for_default |= source == "prompt_ask_vault_pass"
        if source == "prompt":
            yield _Question(f"Vault password ({label or 'default'}): ", "--vault-id LABEL@FILE")
    if asks_for_default:
        yield _Question("Vault password: ", "--vault-password-file")


def _ask(question: _Question) -> str:
    name = question.prompt.removesuffix(": ")
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
    except OSError:
        raise NixlopsError(
            f"there is no terminal to ask for the {name}; use {question.instead}"
        ) from None
    try:
        return getpass.getpass(question.prompt)
    except EOFError:
        raise NixlopsError(f"no {name} was given") from None


def ask(arguments: Arguments) -> dict[str, str]:
    """The answers, by the patterns of Ansible's prompts."""
    return {
        rf"{question.pattern or re.escape(question.prompt)}\Z": _ask(question)
        for question in _questions(arguments)
    }
