"""The pass rule. nixlbench's exit code misleads both ways, so it is only one part.

A test passes only if every rank exited 0, exactly one log has a table, the table has the
predicted rows, and no log has a consistency, time-out or other failure line.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..contract import signatures
from ..contract.workload import CHOICES, sweep_points, target_verifies
from .contents import Log, Table

SWEEP_FLAGS = ("start_block_size", "max_block_size", "start_batch_size", "max_batch_size")
_SHOWN_CHOICES = ("op_type", "scheme", "mode", "initiator_seg_type", "target_seg_type")
HANGUP_NOTE = "an ASIO rank aborted after the full table; a known fault that leaves the data good"


@dataclass
class Process:
    name: str
    log: Log
    exit_code: int | None  # None if unknown
    stopped: bool = False  # by its worker, whose reason is given elsewhere
    out_of_memory: bool = False

    @classmethod
    def recorded(cls, name: str, log: Log, rank: Mapping[str, Any]) -> Process:
        """From a worker's record of a rank."""
        stopped, out_of_memory = bool(rank.get("stopped_by")), bool(rank.get("out_of_memory"))
        return cls(name, log, rank.get("exit_code"), stopped, out_of_memory)


def shown_options(table: Table) -> dict[str, Any]:
    """The configuration block's values, typed as far as the judge needs them."""
    options = dict(table.config)
    for name in SWEEP_FLAGS:
        value = str(options.pop(name, ""))
        if value.isdecimal() and len(value) < 20:
            options[name] = int(value)
    if "check_consistency" in options:
        options["check_consistency"] = str(options["check_consistency"]).lower() in ("1", "true")
    return options


def _table_faults(table: Table, asked: Mapping[str, Any]) -> Iterator[str]:
    shown = shown_options(table)
    for name in _SHOWN_CHOICES:
        if name in shown and shown[name] not in CHOICES[name]:
            yield f"the configuration shows an invalid value: {name} {shown[name]}"
    for name in ("backend", "check_consistency", *_SHOWN_CHOICES):
        if name in shown and name in asked and shown[name] != asked[name]:
            yield f"the configuration shows {name} {shown[name]}, not {asked[name]}"
    found = [(row.block_size, row.batch_size) for row in table.rows]
    if not found:
        yield "the table has no rows"
    elif asked.keys() >= set(SWEEP_FLAGS) and found != (expected := sweep_points(asked)):
        counts = f"{len(found)} of {len(expected)} rows"
        yield f"the table has {counts if len(found) != len(expected) else 'other rows than asked'}"
    has_latency = "Avg Lat. (us)" in table.columns
    for row in table.rows:
        # Six decimals can round a few bytes at a time down to nothing.
        may_be_zero = row.block_size < 1024 and row is not table.rows[-1]
        bandwidth = row.bandwidth_gb_s
        is_figure = bandwidth is not None and (bandwidth > 0 or (bandwidth == 0 and may_be_zero))
        if not is_figure or (has_latency and row.avg_latency_us is None):
            yield f"the row for block size {row.block_size} holds no valid measurement"
            break


def _only_hung_up(process: Process, processes: Sequence[Process]) -> bool:
    """Whichever rank ends last can abort. An initiator does so too if its target has crashed."""
    log = process.log
    others_ended_well = all(other.exit_code == 0 for other in processes if other is not process)
    return (
        process.exit_code in (signatures.ABORTED, None)
        and (log.role != "initiator" or (process.exit_code is not None and others_ended_well))
        and bool(log.failures)
        and all(signatures.ASIO_HANGUP in line for line in log.failures)
    )


def _first_errors(processes: Sequence[Process], reasons: list[str]) -> list[str]:
    """What follows an error, a crash or a missing row, says less than the error itself."""
    quoted = (
        f"{process.name}: {line}"
        for process in processes
        for line in (process.log.first_error, process.log.marked_error)
        if line
    )
    return list(dict.fromkeys([*quoted, *reasons]))


def judge(
    processes: Sequence[Process], asked: Mapping[str, Any], with_rank_0: bool = True
) -> tuple[list[str], list[str]]:
    """Why the test failed, causes first, and notes. No reason means that it passed."""
    tables = [table for process in processes for table in process.log.tables]
    if not with_rank_0:
        table_faults = ["a target has printed a table"] if tables else []
    elif len(tables) == 1:
        table_faults = list(_table_faults(tables[0], asked))
    else:
        table_faults = [f"there are {len(tables)} tables" if tables else "there is no table"]
    reasons, notes = [], []
    for process in processes:
        # In a checked WRITE the target's verdict on the data is lost with it.
        if _only_hung_up(process, processes) and not table_faults and not target_verifies(asked):
            notes.append(HANGUP_NOTE)
            continue
        reasons += [f"{process.name}: {line}" for line in process.log.failures[:3]]
        if process.out_of_memory:
            reasons.insert(0, f"{process.name} ran out of memory and was killed (OOMKilled)")
        elif process.exit_code and not process.stopped:
            is_told = process.log.failures or process.log.first_error
            ending = "" if is_told else f" after: {process.log.last_line or 'no output'}"
            reasons.append(f"{process.name} exited {process.exit_code}{ending}")
    reasons += table_faults
    return reasons and _first_errors(processes, reasons), notes
