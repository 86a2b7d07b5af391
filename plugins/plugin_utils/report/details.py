"""What the page tells of one test: its line, its evidence, its commands and its logs."""

import contextlib
import shlex
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from ...module_utils.contract.masking import MASK, Secrets
from ...module_utils.errors import NixlopsError
from ...module_utils.logs.protocols import unstamped
from ..model.results import RankResult, Results, TestResult
from ..model.text import table
from ..results.attempts import secrets_of
from ..results.diagnosis import signatures
from ..store.files import read_head, read_json
from ..store.folder import RunFolder
from ..verdict.kv_answers import measured
from ..verdict.speed import shortfall
from . import kv_tables, kv_words, rails, wording
from .grades import Grades

_EVIDENCE = {
    "ucx": "UCX's own tables",
    "counters": "the port counters",
    "provider": "FI_PROVIDER and the node's layout",
}
_quoted = lru_cache(maxsize=1024)(shlex.quote)


def ends_of(path: Path | str, limit: int, secrets: Secrets) -> str:
    try:
        if len(data := read_head(path, limit + 1)) > limit:
            with Path(path).open("rb") as log:
                size = log.seek(-limit // 2, 2) + limit // 2
                gap = f"\n[{size - limit} bytes left out]\n".encode()
                # Whole lines, so that no secret loses the label by which it is masked.
                data = (
                    data[: limit // 2].rpartition(b"\n")[0] + gap + log.read().partition(b"\n")[2]
                )
    except OSError as error:
        return f"[cannot be read: {error.strerror}]"
    text = data.decode(errors="replace")
    return text if secrets.leave_alone(unstamped(text)) else secrets.mask(text)


def _secrets(run: RunFolder, rank: RankResult, log: str) -> Secrets:
    if MASK in rank.env.values():
        with contextlib.suppress(NixlopsError):
            return secrets_of([read_json((run.path / log).with_suffix(".json"), {})])
    return Secrets({})


def _rank_texts(rank: RankResult, run: RunFolder | None, limit: int) -> Iterator[tuple[str, str]]:
    who = f"{rank.role or 'rank'} on {rank.node}" if rank.node else rank.role or "log"
    if rank.command:
        settings = (f"{name}={_quoted(value)}" for name, value in rank.env.items())
        ending = "unknown" if rank.exit_code is None else rank.exit_code
        words = [*settings, *map(_quoted, rank.command)]
        yield f"{who}: command, exit code {ending}", " ".join(words)
    if run is None:
        yield f"{who}: {', '.join(rank.logs)}", rank.excerpt or ""
    for name in rank.logs if run else ():
        assert run is not None
        yield (
            f"{who}: {name.rpartition('.')[2]}",
            ends_of(f"{run.path}/{name}", limit, _secrets(run, rank, name)),
        )


def _legs(test: TestResult) -> Iterator[tuple[str, str]]:
    if test.kv and test.kv.legs:
        yield "legs, rank to rank", "\n".join(table(kv_tables.of_legs(test.kv)))


class Details:
    def __init__(self, results: Results, run: RunFolder | None, grades: Grades) -> None:
        self._results, self._run, self._grades = results, run, grades
        self._stages = {
            id(test): "retest" if test.round is None else f"survey, round {test.round}"
            for test in results.retests
        }
        for pattern, load in results.load.items():
            self._stages |= {id(f): f"under load, {pattern} round {f.round}" for f in load.flows}

    def _lines(self, test: TestResult) -> Iterator[str]:
        if kv := measured(test):
            yield kv_words.of_test(kv)
        if test.status == "pass" and test.speed and test.speed.share and test.speed.against:
            yield shortfall(test.speed)
        yield from (*test.reasons, *test.notes)
        yield from (f"counters rose on {line}" for line in wording.counter_lines(test))
        if test.route:
            devices = " to ".join(test.devices.values())
            source = _EVIDENCE[test.route.evidence]
            yield f"path: {test.transport}, {devices}, as {source} show"
        leaves = [self._results.switch_of(node, test.rail) for node in test.flow if node]
        if any(leaves):
            whose = f" of rail {test.rail}" if len(rails.used([test])) > 1 else ""
            yield f"switches{whose}: {' to '.join(leaf or 'unknown' for leaf in leaves)}"
        if test.rails_at_once > 1:
            yield f"{test.rails_at_once} rails ran at once between these nodes"
        known = (signatures()[name] for name in test.signatures)
        yield from (f"harmless: {entry.cause}" for entry in known if entry.level == "harmless")

    def of(self, test: TestResult, log_bytes: int) -> dict[str, Any]:
        stage = self._stages.get(id(test))
        summary = ": ".join(filter(None, (wording.way(test), wording.figure(test))))
        remarks = (stage, "counters rose" if test.counters else None)
        of_ranks = (text for r in test.ranks for text in _rank_texts(r, self._run, log_bytes))
        return {
            "id": test.id,
            "status": test.status,
            "grade": self._grades.of(test),
            "summary": "; ".join(filter(None, (summary, *remarks))),
            "flow": [node for node in test.flow if node],
            "cell": None if stage else [test.case, test.rail],  # of the heat maps
            "lines": list(self._lines(test)),
            "texts": [*_legs(test), *of_ranks],
        }
