"""Explain failed and slow tests by the signatures in signatures.yml."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import Literal

import yaml

from ...module_utils.logs.contents import Log
from ...module_utils.logs.judge import HANGUP_NOTE
from ..model.results import Finding, TestResult

_ROOTS = ("fatal", "cause")


@dataclass(frozen=True)
class Signature:
    id: str
    level: Literal["fatal", "cause", "consequence", "harmless"]
    pattern: str
    cause: str
    fix: str
    scope: Literal["test", "setup", "run"] = "test"


@cache
def signatures() -> dict[str, Signature]:
    text = Path(__file__).with_name("signatures.yml").read_text(encoding="utf-8")
    entries = yaml.load(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
    return {entry["id"]: Signature(**entry) for entry in entries}


@cache
def _patterns() -> dict[str, re.Pattern[str]]:
    return {name: re.compile(entry.pattern) for name, entry in signatures().items()}


@lru_cache(maxsize=1024)
def recognise(line: str) -> str | None:
    return next((name for name, pattern in _patterns().items() if pattern.search(line)), None)


def _order(reason: str) -> int:
    name = recognise(reason)
    level = signatures()[name].level if name else None
    return 0 if level in _ROOTS else 2 if level == "consequence" else 1


def _remember(test: TestResult, name: str, nodes: Iterable[str | None]) -> None:
    test.signatures[name] = list(
        dict.fromkeys([*test.signatures.get(name, ()), *filter(None, nodes)])
    )


def read_logs(test: TestResult, logs: Iterable[tuple[str, str | None, Log]]) -> None:
    """Takes each rank's name, node and log. A cause joins the reasons of a failed test."""
    causes = []
    errors: list[str] = []
    for rank, node, log in logs:
        known = (line for n, line in log.signatures.items() if signatures()[n].level in _ROOTS)
        errors += filter(None, [log.marked_error, *known, log.first_error, *log.failures])
        for name, line in log.signatures.items():
            _remember(test, name, [node])
            level = signatures()[name].level
            if level == "fatal" and test.passed:
                test.status = "failed"
            if level in _ROOTS and not any(line in reason for reason in test.reasons):
                causes.append(f"{rank}: {line}")
    if test.failed:
        test.reasons += causes
        test.error = min(errors, key=_order, default=None)


def read_reasons(test: TestResult) -> None:
    """Put the root cause first, whichever rank has shown it."""
    test.reasons.sort(key=_order)
    for name in filter(None, map(recognise, test.reasons)):
        if name not in test.signatures:
            _remember(test, name, test.nodes)


def says_nothing_of_nodes(test: TestResult) -> bool:
    return any(signatures()[name].scope == "run" for name in test.signatures)


def mistake(test: TestResult) -> Signature | None:
    """The mistake in the set-up that explains a test."""
    found = (signatures()[name] for name in test.signatures)
    return next((signature for signature in found if signature.scope == "setup"), None)


def _explanations(test: TestResult) -> Mapping[str, list[str]]:
    # That note is only given where both ranks did their work, so something else has failed it.
    has_broken = test.status in ("failed", "timeout") and HANGUP_NOTE not in test.notes
    wanted: Sequence[Sequence[str]] = (_ROOTS, ["consequence"]) if has_broken else (_ROOTS,)
    for levels in wanted:
        if found := {n: at for n, at in test.signatures.items() if signatures()[n].level in levels}:
            return found
    return {}


def findings(tests: Iterable[TestResult]) -> Iterator[Finding]:
    """A consequence is shown only for tests in which no cause was found."""
    seen: dict[str, list[list[str]]] = {}
    for test in tests:
        if test.status not in ("pass", "skipped"):
            for name, nodes in _explanations(test).items():
                seen.setdefault(name, []).append(nodes)
    for signature in signatures().values():
        if places := seen.get(signature.id):
            nodes = list(dict.fromkeys(node for nodes in places for node in nodes))
            message = f"{signature.cause} ({signature.id}, in {len(places)} test(s))"
            yield Finding("diagnosis", nodes, message, signature.fix)
