"""A node, as a task reaches it."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ...module_utils.contract.layout import PIPED_ONLY
from ...module_utils.errors import NixlopsError

RECONNECT_PAUSES = (1, 4)


class Unreachable(NixlopsError):
    pass


class Remote(ABC):
    @abstractmethod
    def module(self, name: str, arguments: dict[str, Any]) -> dict[str, Any]:
        """Run one of the collection's modules. Raises if it fails."""

    def piped(self, name: str, arguments: dict[str, Any], code: str) -> dict[str, Any]:
        """As `module`, for one of those in module_utils/piped.py. `code` is the bundle."""
        return self.module(name, {key: own for key, own in arguments.items() if key != PIPED_ONLY})

    @abstractmethod
    def execute(self, command: list[str], line: str) -> Mapping[str, Any]:
        """The `rc`, `stdout` and `stderr` of a command that reads the line."""

    def command(self, command: list[str], request: Any) -> str:
        """Run a command with JSON on its standard input, and return its output."""
        result = self.execute(command, json.dumps(request) + "\n")
        if result["rc"] != 0:
            last_words = result["stderr"].strip().splitlines()[-1:]
            raise NixlopsError(
                f"lost contact with the worker: {''.join(last_words) or result['rc']}"
            )
        return str(result["stdout"])
