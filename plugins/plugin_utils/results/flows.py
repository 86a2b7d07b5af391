"""Read a flow under load as a test of one row. What came after that row only kept the load up."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from ...module_utils.contract.schedule import Test
from ...module_utils.logs.contents import Log, Row

Record = dict[str, Any]
RAN_OUT = "it ended before all flows had their figures, so the last of them had less load"
LATE = "it began after the other flows, since it took too long to get ready"
NOT_HELD = "it began early: nixlbench is held through its output, which something buffers"


def first_row_only(test: Test) -> Test:
    effective = test.case["effective"] | {"max_batch_size": 1}
    return replace(test, case={**test.case, "effective": effective})


def until_stop(
    course: Mapping[str, Any], role: str, record: Record, log: Log
) -> tuple[Record, Log]:
    """`course` is the initiator's record of the flow."""
    log = replace(log, tables=[replace(table, rows=table.rows[:1]) for table in log.tables])
    if not course.get("cut") or "exit_code" not in record:
        return record, log
    if role == "target":  # it has lost its initiator, and may have said so
        log = Log(engine=log.engine, role=log.role, tables=log.tables)
    return record | {"exit_code": 0, "stopped_by": None}, log


def notes(course: Mapping[str, Any], test: Test, row: Row) -> Iterator[str]:
    if course.get("ran_out"):
        yield RAN_OUT
    if not course.get("together", True):
        yield LATE
    elif course.get("released") and course.get("measured") and row.bandwidth_gb_s:
        timed = row.block_size * test.case["effective"]["num_iter"] / row.bandwidth_gb_s / 1e9
        if course["measured"] - timed < course["released"]:
            yield NOT_HELD
