"""A toolkit that the GPU Operator manages is left alone."""

from __future__ import annotations

from typing import Any

from ..facts import stack
from ..facts.machine import Machine


def skipped(machine: Machine) -> dict[str, Any] | None:
    """A module's result on such a node."""
    mark = stack.operator_mark(machine)
    if mark is None:
        return None
    return {"changed": False, "skipped": True, "msg": f"the GPU Operator manages it ({mark})"}
