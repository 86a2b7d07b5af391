"""The common ending of this collection's modules."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from .errors import NixlopsError


def finish(module: Any, work: Callable[[dict[str, Any], bool], Mapping[str, Any]]) -> None:
    """Call `work(parameters, check_mode)` and report its result or its error."""
    try:
        result = work(module.params, module.check_mode)
    except (NixlopsError, OSError) as error:
        module.fail_json(msg=str(error))
    else:
        module.exit_json(**result)


def finish_with_diff(
    module: Any, work: Callable[[dict[str, Any], bool, bool], Mapping[str, Any]]
) -> None:
    """`work` also learns whether a diff is wanted."""
    finish(module, lambda params, check_mode: work(params, check_mode, module._diff))
