"""Read a plan in the format of NIXL's elastic test, and refuse one that could not pass."""

import json
from collections import Counter
from pathlib import Path
from typing import Any

from ...module_utils.elastic.phases import Phases, rank_count, returns, survivors, victims
from ...module_utils.errors import NixlopsError
from ..model.text import suggestion
from . import paths
from .text_files import read_text

SHIPPED = {path.stem: path for path in sorted(Path(__file__).with_name("plans").glob("*.json"))}
MAX_RANKS, MAX_PHASES = 64, 256
_FORM = "a plan is a JSON list of phases, each a list of ranks, as in [[0, 1], [0, -1]]"


def _rank(written: str) -> int:
    if written == "-0":  # which would otherwise be read as 0
        raise NixlopsError("it kills rank 0, which the others need to the end")
    return int(written[:12])


def _check_phase(number: int, phase: Any, before: list[int]) -> None:
    if not isinstance(phase, list):
        raise NixlopsError(f"phase {number} is not a list; {_FORM}")
    for entry in phase:
        if type(entry) is not int:
            raise NixlopsError(f"phase {number} holds {json.dumps(entry)[:40]}, which is no rank")
        if abs(entry) >= MAX_RANKS:
            raise NixlopsError(f"phase {number} has a rank above {MAX_RANKS - 1}")
    if not survivors(phase):
        raise NixlopsError(f"phase {number} has no rank that lives through it")
    [(rank, count)] = Counter(map(abs, phase)).most_common(1)
    if count > 1:
        raise NixlopsError(f"phase {number} lists rank {rank} twice")
    for rank in victims(phase):
        if rank not in before:
            raise NixlopsError(f"phase {number} kills rank {rank}, which has not joined before it")
    if victims(phase) and not set(survivors(phase)).intersection(before):
        raise NixlopsError(f"phase {number} keeps no rank that could see the kill")


def parse(text: str) -> list[list[int]]:
    try:
        phases = json.loads(text, parse_int=_rank)
    except (ValueError, RecursionError) as error:
        raise NixlopsError(f"it is not valid JSON: {error}") from error
    if not isinstance(phases, list) or not phases:
        raise NixlopsError(_FORM)
    if len(phases) > MAX_PHASES:
        raise NixlopsError(f"it has more than {MAX_PHASES} phases")
    for number, phase in enumerate(phases):
        _check_phase(number, phase, survivors(phases[number - 1]) if number else [])
    return phases


def check_processes(phases: Phases, processes: int) -> None:
    """Ranks go to processes in order of arrival, so a gap uses one up too."""
    ranks, spares = rank_count(phases), returns(phases)
    if processes < ranks + spares:
        why = f"one for each of ranks 0 to {ranks - 1}"
        why += f", and {spares} for the ranks that return" if spares else ""
        raise NixlopsError(
            f"it needs {ranks + spares} processes ({why}), "
            f"and nixlops_elastic_processes is {processes}"
        )


def load(written: str, processes: int) -> tuple[str, list[list[int]]]:
    """The name and the phases of a shipped plan, or of a file on the controller."""
    path = SHIPPED.get(written.lower().replace("-", "_"), Path(written))
    try:
        phases = parse(read_text(str(path)))
        check_processes(phases, processes)
    except NixlopsError as error:
        hint = "" if paths.exists(paths.expanded(path)) else suggestion(written, SHIPPED)
        raise NixlopsError(f"the elastic plan {written}: {error}{hint}") from error
    return path.stem, phases
