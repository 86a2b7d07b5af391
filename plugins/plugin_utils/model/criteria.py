"""What a run is judged by."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from ...module_utils.contract.workload import LARGE_BLOCK
from .text import show_size


class Fabric(TypedDict):
    """What a node's variables say about its links."""

    expected_gb_s: float | None
    expect_rdma: bool | None  # None: wherever both nodes have an active port
    rails: str | list[dict[str, Any]] | None


@dataclass(frozen=True)
class Criteria:
    pass_percent: float = 90
    slow_percent: float = 80
    ceiling_percent: float = 110
    drop_percent: float = 5
    judge_block_size: int | None = None
    judge_fleet: bool = True
    judge_speed: bool = True
    retests: int = 200

    def judged_block(self, block_sizes: Sequence[int]) -> int | None:
        """Small blocks measure latency, and would fail any healthy link."""
        if self.judge_block_size:
            return self.judge_block_size if self.judge_block_size in block_sizes else None
        largest = max(block_sizes, default=0)
        return largest if largest >= LARGE_BLOCK else None

    @property
    def wanted_block(self) -> str:
        size = self.judge_block_size
        return show_size(size) if size else f"{show_size(LARGE_BLOCK)} or more"
