"""What `nixlops history` reads of each run, and the content of history.json."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal, NamedTuple

from .records import FORMAT
from .results import RunStatus

Direction = Literal["send", "receive"]


class RailFigure(NamedTuple):
    """The best that one side of a node's rail has reached in one case."""

    node: str
    rail: str  # its number, or else `default`, `nvlink`, `local` or `storage`
    direction: Direction
    case: str
    gb_s: float
    line_gb_s: float | None
    only_peer: str | None  # then the figure is as much that node's


@dataclass(frozen=True)
class Digest:
    """rails.json. It grows with the nodes, where results.json grows with the pairs."""

    status: RunStatus
    engine: str | None
    cases: dict[str, dict[str, str]]  # to their parameters
    blocks: list[int]  # the sizes that were judged
    devices: dict[str, str]  # what most nodes call each numbered rail
    nodes: dict[str, dict[str, str]]  # to their versions
    figures: list[RailFigure]


@dataclass(frozen=True)
class PastRun:
    run_id: str
    created: str
    status: RunStatus


@dataclass(frozen=True)
class VersionChange:
    run_id: str  # the first with the new version
    what: str
    before: str
    after: str
    nodes: list[str]


@dataclass(slots=True, eq=False)
class Trend:
    node: str
    rail: str
    direction: Direction
    case: str
    gb_s: list[float | None]  # by run
    line_gb_s: float | None = None  # the latest
    only_peer: str | None = None
    has_declined: bool = False  # by itself, and not only with the fleet


@dataclass
class Decline:
    scope: Literal["fleet", "node", "rail", "link"]
    shape: Literal["drift", "step"]
    nodes: list[str]
    rails: list[str]  # empty for all
    side: Literal["send", "receive", "both"]
    since: str  # a run's id: the first after a step, or where a drift begins
    percent: float  # lost by the latest run, beyond what the rest of the fleet has lost
    changes: list[VersionChange]  # on its nodes: at a step, or in the course of a drift
    # By run, in percent of the first figures: its own, and those that it was held against.
    levels: list[float | None]
    others: list[float | None]


@dataclass
class History:
    runs: list[PastRun]  # the oldest first
    left_out: dict[str, str]  # folders, to the reason
    is_judged: bool = False  # there are enough runs
    declines: list[Decline] = field(default_factory=list)
    changes: list[VersionChange] = field(default_factory=list)
    trends: list[Trend] = field(default_factory=list)

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}
