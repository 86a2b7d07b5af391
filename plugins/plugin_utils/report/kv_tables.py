"""Hand-overs as tables, each with its header first: the plan, the cases, the pairs, the legs."""

from collections.abc import Iterable, Mapping, Sequence

from ...module_utils.contract import kv as traffics
from ...module_utils.contract.schedule import Case
from ..model.hand_over import HandOver
from ..model.kv_answer import Answer, CaseAnswer
from ..model.nvlink import is_over_nvlink
from ..model.results import TestResult
from ..model.text import show_duration, show_size
from ..verdict.kv_answers import control_multiple, measured
from . import rails, wording
from .kv_words import number, tail, times, tp

Table = list[tuple[str, ...]]
_NONE = "-"
_USUAL = {"in flight": {"1"}, "over": {"NICs"}, "memory": {"VRAM"}}


def _table(rows: Sequence[Mapping[str, str]]) -> Table:
    """Without the columns that say nothing, since a terminal is narrow."""
    values = {name: {row[name] for row in rows} for name in rows[0]}
    names = tuple(name for name, own in values.items() if own not in ({_NONE}, _USUAL.get(name)))
    return [names, *(tuple(row[name] for name in names) for row in rows)]


def _bytes(count: int) -> str:
    unit, size = next((u for u in (("GB", 1e9), ("MB", 1e6)) if count >= u[1]), ("kB", 1e3))
    return f"{count / size:.4g} {unit}"


def _share(share: float | None) -> str:
    return _NONE if share is None else f"{share:.0%}"


def _planned(case: Case, tests: str) -> dict[str, str]:
    traffic: traffics.Traffic = case["effective"]["kv"]
    length = traffics.legs(traffic)[0].length
    return {
        "case": case["name"],
        "tokens": f"{traffic['tokens']:,}",
        "page": f"{traffic['page_tokens']:,}",
        "descriptors": f"{traffics.descriptors(traffic):,} x {show_size(length)}",
        "a rank": _bytes(traffics.bytes_per_rank(traffic)),
        "pool": _bytes(traffics.largest_pool_bytes(traffic)),
        "TP": tp(traffic["prefill_tp"], traffic["decode_tp"]),
        "in flight": str(traffic["in_flight"]),
        "deadline": show_duration(case["timeout"]),
        "tests": tests,
    }


def of_plan(cases: Iterable[Case], tests: Mapping[str, str]) -> Table:
    """`tests` has each case's count."""
    rows = [_planned(case, tests[case["name"]]) for case in cases]
    return [tuple(rows[0]), *(tuple(row.values()) for row in rows)]


def _which(kv: HandOver | CaseAnswer, case: str, memory: str | None, count: int) -> dict[str, str]:
    return {
        "tokens": f"{kv.tokens:,}",
        "page": f"{kv.page_tokens:,}",
        "in flight": str(count),
        "over": "NVLink" if is_over_nvlink(case) else "NICs",
        "memory": memory or _NONE,
    }


def _case(case: CaseAnswer) -> dict[str, str]:
    level = f"p{case.tail_percentile}" if case.tail_percentile else "max"
    has_target = case.on_target is not None
    return _which(case, case.case, case.setting.memory, case.setting.in_flight) | {
        "median ms": number(case.hand_over_ms),
        "worst pair": number(case.slowest.hand_over_ms if case.slowest else None),
        "tail": f"{level}: {number(case.tail_ms)}" if case.tail_ms else _NONE,
        "posting": _share(case.posting_share),
        "wire ms": number(case.wire_ms),
        "x wire": times(case.wire_multiple),
        "control ms": number(case.control_ms),
        "x control": times(case.control_multiple),
        "req/s": number(case.requests_per_second),
        "on target": f"{case.on_target} of {case.tests}" if has_target else _NONE,
        "no figure": f"{case.unmeasured} of {case.tests}" if case.unmeasured else _NONE,
    }


def cases_title(answer: Answer) -> str:
    are_many = any(case.setting.in_flight > 1 for case in answer.cases)
    return "Medians over the pairs" + "; wire ms and control ms are of one request" * are_many


def of_cases(answer: Answer) -> Table:
    return _table(list(map(_case, answer.cases)))


def _pair(test: TestResult) -> dict[str, str]:
    assert test.kv is not None
    kv = measured(test)
    return {
        "prefill": test.kv.prefill or _NONE,
        "decode": test.kv.decode or _NONE,
        "rails": rails.numbers([test]) or _NONE,
        **_which(test.kv, test.case, test.initiator_seg_type, test.kv.in_flight),
        "path": test.transport or _NONE,
        "median ms": number(kv.hand_over_ms) if kv else _NONE,
        "retest": number(kv.retest_ms) if kv else _NONE,
        "tail": tail(kv) if kv else _NONE,
        "posting": _share(kv.posting_share) if kv else _NONE,
        "x wire": times(kv.wire_multiple) if kv else _NONE,
        "control ms": number(kv.control_ms) if kv else _NONE,
        "x control": times(control_multiple(test)) if kv and not kv.wire_multiple else _NONE,
        "req/s": number(kv.requests_per_second) if kv else _NONE,
        "share": wording.share(test) or _NONE,
        "status": test.status,
    }


def of_pairs(tests: Iterable[TestResult]) -> Table:
    return _table(list(map(_pair, tests)))


def of_legs(kv: HandOver) -> Table:
    rows = [
        {
            "prefill rank": str(leg.prefill_rank),
            "from rail": _NONE if leg.prefill_rail is None else str(leg.prefill_rail),
            "from device": leg.prefill_device or _NONE,
            "decode rank": str(leg.decode_rank),
            "to rail": _NONE if leg.decode_rail is None else str(leg.decode_rail),
            "to device": leg.decode_device or _NONE,
            "median ms": number(leg.hand_over_ms),
            "control ms": number(leg.control_ms),
        }
        for leg in kv.legs
    ]
    return _table(rows)
