"""The content of results.json. schemas/results.schema.json is its published form."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

from ...module_utils.logs.parser import Row
from ..run_folder import FORMAT

RunStatus = Literal["pass", "fail", "error"]
TestStatus = Literal["pass", "warn", "slow", "failed", "timeout", "skipped"]


@dataclass(frozen=True)
class RankResult:
    node: str | None
    role: str | None
    exit_code: int | None
    command: list[str]
    logs: list[str]


@dataclass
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

    @property
    def passed(self) -> bool:
        return self.status in ("pass", "warn")

    @property
    def failed(self) -> bool:
        return not self.passed and self.status != "skipped"

    @property
    def peak(self) -> Row | None:
        return max(self.rows, key=lambda row: row.bandwidth_gb_s or 0, default=None)


@dataclass(frozen=True)
class Finding:
    kind: Literal["node", "link", "rail", "cluster", "inconclusive", "diagnosis"]
    nodes: list[str]
    message: str


@dataclass
class Results:
    run_id: str
    status: RunStatus
    engine: str | None
    tests: list[TestResult]
    findings: list[Finding]
    coverage: list[str]

    @property
    def passed(self) -> bool:
        return self.status == "pass"

    def to_dict(self) -> dict[str, Any]:
        return {"format": FORMAT, **asdict(self)}
