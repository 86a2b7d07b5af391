"""Which findings may be told while a run goes on."""

from collections.abc import Sequence

from ...module_utils.contract.schedule import Retest
from ..model.results import Finding, Results

_OF_PLACES = ("node", "rail", "link")
_OF_FABRIC = ("switch", "cluster", "intermittent")


def is_survey(wave: Sequence[Retest]) -> bool:
    return any("round" in retest for retest in wave)


def findings(results: Results, wave: Sequence[Retest]) -> list[Finding]:
    """Those that the next wave has no bearing on. With no wave to come, all faults are settled."""
    if not wave:
        return [found for found in results.findings if found.kind in (*_OF_PLACES, *_OF_FABRIC)]
    if is_survey(wave) or any(found.kind in _OF_FABRIC for found in results.findings):
        return []  # a switch may yet explain what looks like a fault of its nodes
    in_doubt = {end for retest in wave for end in (retest["initiator"], retest["target"])}
    in_doubt.update(n for f in results.findings if f.kind == "inconclusive" for n in f.nodes)
    return [
        found
        for found in results.findings
        if found.kind in _OF_PLACES and found.nodes and in_doubt.isdisjoint(found.nodes)
    ]
