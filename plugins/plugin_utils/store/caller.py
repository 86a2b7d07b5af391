"""The private folder of the command or program that has started a playbook, if one has.

It holds what the steps say, apart from Ansible's own output, and the run folder of a check.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .events import Tail
from .files import locked

VARIABLE = "_nixlops_caller_dir"
_SAID = "said.jsonl"


def folder(extra_variables: Mapping[str, Any]) -> Path | None:
    return Path(str(extra_variables[VARIABLE])) if VARIABLE in extra_variables else None


def tell(extra_variables: Mapping[str, Any], text: str) -> None:
    if private := folder(extra_variables):
        with locked(private / _SAID) as said:
            print(json.dumps(text), file=said)


def listener(private: Path) -> Tail:
    return Tail(private / _SAID)
