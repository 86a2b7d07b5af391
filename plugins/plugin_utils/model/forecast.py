"""What a run will take, if it finds no fault."""

from dataclasses import asdict, dataclass, field
from typing import Any


@dataclass(frozen=True)
class Stretch:
    """The rounds of one case, or of one load pattern."""

    name: str
    rounds: int
    seconds: float  # of all of them
    is_load: bool = False
    line_gb_s: float | None = None  # of its slowest link, if the nodes or their variables say


@dataclass(frozen=True)
class Forecast:
    nodes: int
    tests: int
    rounds: int  # of the tests, without those under load
    seconds: int  # of the whole run, from preflight to the verdict
    traffic_bytes: int
    disk_bytes: int  # of the run folder
    stretches: list[Stretch] = field(default_factory=list)  # in the order in which they run
    closing_seconds: float = 0  # from the last round to the verdict
    basis: list[str] = field(default_factory=list)  # where its rates and overheads come from
    sample: "Forecast | None" = None  # of `nixlops_pairs=sample`, if the run takes over an hour

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Forecast":
        parts: dict[str, Any] = {
            "stretches": [Stretch(**stretch) for stretch in stored["stretches"]],
            "sample": stored["sample"] and cls.from_dict(stored["sample"]),
        }
        return cls(**stored | parts)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)


@dataclass(frozen=True)
class Timings:
    """What a run has taken, for the forecasts of later ones. It holds only what went well."""

    run_id: str | None = None  # None if there was no such run
    engine: str | None = None
    shape: dict[str, float] = field(default_factory=dict)  # its nodes, gpus, rails and their turns
    slowness: dict[str, float] = field(default_factory=dict)  # by phase, against the usual time
    extra_seconds: dict[str, float] = field(default_factory=dict)  # of a test, by runtime
    gb_s: dict[str, float] = field(default_factory=dict)  # of large blocks, by their path
    # By workload, of one test.
    seconds: dict[str, float] = field(default_factory=dict)
    line_gb_s: dict[str, float] = field(default_factory=dict)
    log_bytes: dict[str, float] = field(default_factory=dict)
