"""What one process's output says."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from ..contract.kv import Timings
from .protocols import Protocols


@dataclass(frozen=True)
class Row:
    """A figure is None where the log lacks it, or holds no finite number."""

    block_size: int
    batch_size: int
    bandwidth_gb_s: float | None = None
    aggregate_gb_s: float | None = None
    network_util_percent: float | None = None
    avg_latency_us: float | None = None
    avg_prep_us: float | None = None
    p99_prep_us: float | None = None
    avg_post_us: float | None = None
    p99_post_us: float | None = None
    avg_tx_us: float | None = None
    p99_tx_us: float | None = None


@dataclass
class Table:
    """One run as rank 0 prints it: a configuration block, a header and rows."""

    config: dict[str, Any] = field(default_factory=dict)
    columns: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)


@dataclass
class Log:
    tables: list[Table] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    engine: str = "nixlbench"
    role: str | None = None
    hostname: str | None = None
    device: str | None = None
    rank: int | None = None
    is_alone: bool = False  # the test has no other process
    first_error: str | None = None  # of the lines without a known signature
    marked_error: str | None = None  # the first of those that its author has called an error
    last_line: str = ""
    ends_in_row: bool = False  # in the middle of one
    protocols: Protocols = field(default_factory=Protocols)
    signatures: dict[str, str] = field(default_factory=dict)  # to the first line that has it
    timings: Timings | None = None  # of KV-cache hand-overs
