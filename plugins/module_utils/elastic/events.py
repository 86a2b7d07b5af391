"""The JSON lines in an elastic test's log, among whatever NIXL and UCX print."""

from __future__ import annotations

import json
import os
from typing import Any

EVENT = '{"elastic": '


def tell(event: str, **fields: Any) -> None:
    """In one write, since other processes share the pipe."""
    os.write(1, json.dumps({"elastic": event, **fields}).encode() + b"\n")
