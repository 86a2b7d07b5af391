"""The content of results.json. schemas/results.schema.json is its published form."""

from dataclasses import asdict, dataclass, field, fields, is_dataclass
from functools import cache
from typing import Any, Literal

from ...module_utils.logs.contents import Row
from .hand_over import HandOver
from .kv_answer import Answer
from .records import FORMAT

RunStatus = Literal["pass", "fail", "error"]
TestStatus = Literal["pass", "warn", "slow", "failed", "timeout", "skipped"]
Reference = Literal["expected", "fleet", "baseline"]
FindingKind = Literal[
    "node",
    "link",
    "rail",
    "switch",
    "cluster",
    "intermittent",
    "target",
    "setup",
    "inconclusive",
    "diagnosis",
]
RankState = Literal["joined", "ran", "left", "killed", "spared", "died", "unfinished", "missing"]


@dataclass(slots=True)
class RankResult:
    node: str | None
    role: str | None
    exit_code: int | None
    command: list[str]
    logs: list[str]
    env: dict[str, str] = field(default_factory=dict)
    excerpt: str | None = None  # of a loose log, which may be gone or hold secrets


@dataclass(frozen=True, slots=True)
class Route:
    """How the data went."""

    kind: Literal["rdma", "tcp", "local"]
    evidence: Literal["ucx", "counters", "provider"]  # the last: libfabric was confined to EFA
    staged: bool = False  # GPU memory was copied through the host
    capacity_gb_s: float | None = None  # of the physical ports
    limit_gb_s: float | None = None  # what is left of that by uneven lanes and by PCIe


@dataclass(slots=True)
class Speed:
    """The judged row, and what it was held against."""

    block_size: int
    batch_size: int
    gb_s: float
    expected_gb_s: float | None = None
    fleet_gb_s: float | None = None
    baseline_gb_s: float | None = None
    share: float | None = None  # of the highest of those three
    against: Reference | None = None
    retest_gb_s: float | None = None
    has_collided: bool = False  # other flows explain a low figure
    # Of a hand-over, this is held against the expected rate, and its pages against the other two.
    control_gb_s: float | None = None

    def held_against(self, reference: Reference) -> float:
        return self.control_gb_s if self.control_gb_s and reference == "expected" else self.gb_s


@dataclass(frozen=True, slots=True)
class ElasticPhase:
    ranks: list[int]  # that are to live through it
    kills: list[int]
    gb_s: float | None  # the median of its ranks
    detect_seconds: float | None  # from a kill until the last survivor saw it; of the drill only


@dataclass(frozen=True, slots=True)
class ElasticRank:
    rank: int
    states: list[RankState | None]  # by phase


@dataclass(frozen=True, slots=True)
class Elastic:
    kind: Literal["drill", "nvlink", "rdma"]
    label: str
    plan: str
    planned_kills: int
    sigterm_exits: int
    phases: list[ElasticPhase]
    timeline: list[ElasticRank]


@dataclass(slots=True)
class TestResult:
    __test__ = False  # keeps pytest from collecting it in users' test modules

    id: str
    status: TestStatus
    attempt: int = 1
    initiator: str | None = None
    target: str | None = None
    backend: str | None = None
    op_type: str | None = None
    initiator_seg_type: str | None = None
    target_seg_type: str | None = None
    devices: dict[str, str] = field(default_factory=dict)
    transport: str | None = None
    engine: str | None = None
    engine_version: str | None = None
    runtime: str | None = None
    seconds: float | None = None
    reasons: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)
    ranks: list[RankResult] = field(default_factory=list)
    case: str = ""
    rail: int | None = None
    route: Route | None = None
    speed: Speed | None = None
    signatures: dict[str, list[str]] = field(default_factory=dict)  # to the nodes that showed it
    elastic: Elastic | None = None
    is_storage: bool = False
    error: str | None = None  # of a failed test: the first that any layer printed
    path_is_unproven: bool = False  # where RDMA was expected
    rails_at_once: int = 1  # between its two nodes
    round: int | None = None  # of a flow under load, or of a survey; those of one ran at once
    # By how much error, flap and congestion counters rose, by node and port.
    counters: dict[str, dict[str, dict[str, int]]] = field(default_factory=dict)
    kv: HandOver | None = None

    @property
    def passed(self) -> bool:
        return self.status in ("pass", "warn")

    @property
    def failed(self) -> bool:
        return not self.passed and self.status != "skipped"

    @property
    def peak(self) -> Row | None:
        """Of a hand-over, its pages and never its control."""
        if self.kv:
            return self.rows[0] if self.kv.requests else None
        return max(self.rows, key=lambda row: row.bandwidth_gb_s or 0, default=None)

    @property
    def nodes(self) -> list[str]:
        return [node for node in (self.initiator, self.target) if node]

    @property
    def flow(self) -> tuple[str | None, str | None]:
        """Sender and receiver. A READ's data flows from the target."""
        ends = (self.initiator, self.target)
        return ends[::-1] if self.op_type == "READ" else ends

    @property
    def was_executed(self) -> bool:
        return self.passed or bool(self.rows or self.ranks)

    def doubt(self, reason: str) -> None:
        self.status = "warn" if self.passed else self.status
        self.reasons.append(reason)

    def fail(self, reason: str) -> None:
        self.status = "failed" if self.passed else self.status
        self.reasons.insert(0, reason)


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    nodes: list[str]
    message: str
    next_step: str | None = None
    side: Literal["send", "receive", "both"] | None = None
    rails: list[int] = field(default_factory=list)
    switches: list[str] = field(default_factory=list)  # of a `switch`, as far as they are known


@dataclass(frozen=True, slots=True)
class SwitchLoad:
    """What the flows that leave or enter a leaf switch reached, as shares of their line rate."""

    name: str
    nodes: list[str]
    outward: float | None
    inward: float | None


@dataclass
class Load:
    """One load pattern. Its figures are means over its rounds."""

    flows: list[TestResult]
    status: Literal["pass", "fail", "not judged"] = "not judged"
    gb_s: float | None = None  # of all flows together
    line_gb_s: float | None = None  # what their ports could carry
    share: float | None = None
    floor: float | None = None  # under which `share` fails
    slowest_sender: float | None = None  # of incast: of its fair part of the receiver's rate
    switches: list[SwitchLoad] = field(default_factory=list)


@dataclass(frozen=True)
class Change:
    what: str
    before: str
    after: str
    nodes: list[str]


@dataclass(frozen=True, slots=True)
class Drop:
    test: str
    before_gb_s: float
    after_gb_s: float
    percent: float
    changes: list[str]  # on the test's own nodes


@dataclass(frozen=True)
class Comparison:
    baseline: str
    drops: list[Drop]
    changes: list[Change]
    median_drop_percent: float | None = None  # of all tests; negative for a rise


@cache
def _field_names(kind: type) -> tuple[str, ...]:
    return tuple(entry.name for entry in fields(kind)) if is_dataclass(kind) else ()


def shallow(value: Any) -> dict[str, Any]:
    """One level of a dataclass, so that JSON can be written without a copy of all results."""
    kind: type = type(value)
    return {name: getattr(value, name) for name in _field_names(kind)}


@dataclass
class Results:
    run_id: str
    status: RunStatus
    engine: str | None
    tests: list[TestResult]
    findings: list[Finding]
    coverage: list[str]
    retests: list[TestResult] = field(default_factory=list)
    bad_nodes: list[str] = field(default_factory=list)
    criteria: dict[str, Any] = field(default_factory=dict)
    cases: dict[str, dict[str, str]] = field(default_factory=dict)  # to their parameters
    nodes: dict[str, dict[str, str]] = field(default_factory=dict)  # to their versions
    comparison: Comparison | None = None
    speed_is_judged: bool | None = None  # against a rate or a baseline; None for elastic tests
    load: dict[str, Load] = field(default_factory=dict)  # by pattern
    # Each node's leaf on each rail, where any is known. A single one stands for all rails.
    switches: dict[str, list[str | None]] = field(default_factory=dict)
    kv: Answer | None = None

    def stays_on_leaf(self, test: TestResult) -> bool:
        """Whether it is known to use no uplink."""
        leaves = {self.switch_of(node, test.rail) for node in test.nodes}
        return len(leaves) == 1 and None not in leaves

    @property
    def flows(self) -> list[TestResult]:
        return [flow for pattern in self.load.values() for flow in pattern.flows]

    def switch_of(self, node: str, rail: int | None) -> str | None:
        leaves = self.switches.get(node, [])
        place = rail if rail and len(leaves) > 1 else 0
        return leaves[place] if place < len(leaves) else None

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def document(self) -> dict[str, Any]:
        """The top level of results.json."""
        return {"format": FORMAT, **{name: getattr(self, name) for name in _field_names(Results)}}

    def to_dict(self) -> dict[str, Any]:
        whole = asdict(self)
        return {name: whole.get(name, value) for name, value in self.document().items()}
