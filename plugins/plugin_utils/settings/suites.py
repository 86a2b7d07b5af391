"""Suites, and how the user's options combine with them."""

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ...module_utils.contract.workload import STORAGE_BACKENDS
from ...module_utils.errors import about
from . import rules
from .flags import DEFAULTS

_OPERATIONS = ("READ", "WRITE")
# Passed to the engine even at their defaults, so that every stored command says what it did.
_ALWAYS_PASSED = ("backend", "op_type", "initiator_seg_type", "target_seg_type")


@dataclass(frozen=True)
class Entry:
    options: dict[str, Any]
    env: dict[str, str] = field(default_factory=dict)
    only_if: Literal["gpus", "no_gpus"] | None = None
    # Skipped, not refused, without GPUs or where the engine lacks the backend.
    gpu_extra: bool = False
    names_backend: bool = True  # or else the fabric may choose it


def _memory(initiator: str, target: str) -> dict[str, str]:
    return {"initiator_seg_type": initiator, "target_seg_type": target}


def _best_memory(shape: Mapping[str, Any], user: Mapping[str, Any]) -> Iterator[Entry]:
    """READ and WRITE: on VRAM between GPU nodes, else on DRAM, unless the user has chosen."""
    chosen = user.keys() & _memory("", "").keys() or user.get("backend") in STORAGE_BACKENDS
    for operation in _OPERATIONS:
        options = {"op_type": operation, **shape}
        if chosen:
            yield Entry(options)
        else:
            yield Entry({**options, **_memory("VRAM", "VRAM")}, only_if="gpus")
            yield Entry(options, only_if="no_gpus")


def _quick(user: Mapping[str, Any]) -> Iterator[Entry]:
    block = user.get("max_block_size", max(64 << 20, user.get("start_block_size", 0)))
    sizes = {"start_block_size": block, "max_block_size": block}
    return _best_memory({**sizes, "num_iter": 32, "warmup_iter": 2, "large_blk_iter_ftr": 1}, user)


def _sweep(user: Mapping[str, Any]) -> Iterator[Entry]:
    sizes = {"start_block_size": 4096, "max_block_size": 16 << 20, "max_batch_size": 16}
    return _best_memory({**sizes, "num_iter": 128, "warmup_iter": 16}, user)


def _ci(user: Mapping[str, Any]) -> Iterator[Entry]:
    shape = {
        "total_buffer_size": 80_000_000,
        "start_block_size": 4096,
        "max_block_size": 16384,
        "start_batch_size": 1,
        "max_batch_size": 4,
    }
    matrix = [
        {**shape, "op_type": operation, **_memory(*memory)}
        for operation in _OPERATIONS
        for memory in itertools.product(("DRAM", "VRAM"), repeat=2)
    ]
    for options in matrix:
        yield Entry({**options, "backend": "UCX", "check_consistency": True})
    for operation in _OPERATIONS:
        yield Entry({**shape, "backend": "POSIX", "op_type": operation, "check_consistency": True})
    for options in matrix:
        yield Entry({**options, "backend": "UCCL"}, env={"UCCL_RCMODE": "1"}, gpu_extra=True)


SUITES: dict[str, Callable[[Mapping[str, Any]], Iterator[Entry]]] = {
    "quick": _quick,
    "ci": _ci,
    "sweep": _sweep,
}


def _completed(entry: Entry, backend: str) -> Entry:
    options = {name: DEFAULTS[name] for name in _ALWAYS_PASSED} | {"backend": backend}
    options |= entry.options
    # nixlbench's own default is 8 GiB a process, whatever the blocks need.
    options.setdefault("total_buffer_size", rules.fitting_buffer(DEFAULTS | options))
    rules.check(DEFAULTS | options)
    return replace(entry, options=options, names_backend="backend" in entry.options)


def expand(suite: str | list[Entry], options: Mapping[str, Any], backend: str) -> list[Entry]:
    """The valid entries. Options override a built-in suite, and a listed test the options."""
    if isinstance(suite, str):
        entries: list[Entry] = []
        for entry in SUITES[suite](options):
            merged = _completed(replace(entry, options={**entry.options, **options}), backend)
            if (merged.options, merged.only_if) not in ((e.options, e.only_if) for e in entries):
                entries.append(merged)
        return entries
    listed = []
    for number, entry in enumerate(suite, start=1):
        with about(f"test {number} of nixlops_suite"):
            listed.append(_completed(replace(entry, options={**options, **entry.options}), backend))
    return listed
