"""An elastic test as rows of text: a column for each phase, and a row for each rank."""

from collections.abc import Iterator

from ..model.results import Elastic, RankState

# To the style that the report gives it.
STYLES: dict[RankState, str] = {
    "joined": "pass",
    "ran": "pass",
    "left": "",
    "killed": "warn",
    "spared": "failed",
    "died": "failed",
    "unfinished": "slow",
    "missing": "slow",
}


def title(elastic: Elastic, node: str | None) -> str:
    kills = f"{elastic.sigterm_exits} SIGTERM exit(s) for {elastic.planned_kills} planned kill(s)"
    return f"{node}: {elastic.label}, plan {elastic.plan}, {kills}"


def rows(elastic: Elastic) -> Iterator[list[str]]:
    yield ["phase", *map(str, range(len(elastic.phases)))]
    for entry in elastic.timeline:
        yield [f"rank {entry.rank}", *(state or "." for state in entry.states)]
    measure = "drill GB/s a rank" if elastic.kind == "drill" else "dispatch + combine GB/s"
    yield [measure, *(f"{phase.gb_s:.4g}" if phase.gb_s else "." for phase in elastic.phases)]
    delays = [phase.detect_seconds for phase in elastic.phases]
    if any(delays):
        yield ["seconds to detect", *(f"{delay:.3g}" if delay else "." for delay in delays)]
