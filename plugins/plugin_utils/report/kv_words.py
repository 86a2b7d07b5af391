"""How long a KV cache takes to cross, in sentences that can stand alone in a ticket."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..model.hand_over import HandOver
from ..model.kv_answer import NEAR, Answer, CaseAnswer, PageAdvice, Setting


def number(value: float | None) -> str:
    """Three digits or more, and no exponent."""
    if value is None:
        return "-"
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def times(multiple: float | None) -> str:
    """One that is not near never reads as if it were."""
    if multiple is None:
        return "-"
    return f"{max(multiple, NEAR + 0.01) if multiple > NEAR else multiple:.2f}"


def tp(prefill: int, decode: int) -> str:
    return str(prefill) if prefill == decode else f"{prefill} to {decode}"


def tail(kv: HandOver) -> str:
    if kv.tail_percentile:
        return f"p{kv.tail_percentile}: {number(kv.tail_ms)}"
    return f"max of {kv.requests}: {number(kv.slowest_ms)}"


def circumstances(setting: Setting) -> str:
    """What is not as usual, each part after a space."""
    return (
        " over NVLink" * setting.over_nvlink
        + " in host memory" * (setting.memory == "DRAM")
        + f" with {setting.in_flight} in flight" * (setting.in_flight > 1)
    )


def _counted(case: CaseAnswer, count: int) -> str:
    noun = "pair" if case.tests == case.pairs else "test"
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _spread(case: CaseAnswer) -> str:
    slowest = case.slowest
    assert slowest is not None
    way = f"{slowest.prefill} to {slowest.decode}"
    retested = f", {number(slowest.retest_ms)} ms when retested" if slowest.retest_ms else ""
    if case.measured == 1:
        return way + retested
    return (
        f"median of {_counted(case, case.measured)}; "
        f"slowest {way}, {number(slowest.hand_over_ms)} ms{retested}"
    )


def _yardstick(case: CaseAnswer) -> str:
    count = case.setting.in_flight
    of_all = f"the {count} together take " * (count > 1)
    if case.wire_ms:
        wire = number(case.wire_ms * count)
        return f"{of_all}{times(case.wire_multiple)} times the wire's {wire} ms"
    return (
        f"{of_all}{times(case.control_multiple)} times a contiguous transfer's "
        f"{number(case.control_ms and case.control_ms * count)} ms (no line rate is known)"
    )


def _outcome(case: CaseAnswer) -> Iterator[str]:
    if case.on_target is not None:
        target, missed = f"the target of {case.target_ms:g} ms", case.measured - case.on_target
        if missed and case.tests > 1:
            yield f"{target} is missed by {missed:,} of {_counted(case, case.tests)}"
        elif missed:
            yield f"{target} is missed"
        elif case.unmeasured:
            yield f"{target} is met by only {case.on_target:,} of {_counted(case, case.tests)}"
        else:
            yield f"{target} is met"
    if case.unmeasured:
        yield f"{_counted(case, case.unmeasured)} gave no figure"


def sentence(case: CaseAnswer, names_page: bool) -> str:
    model = re.sub("^the ", "The ", case.model)  # a name keeps its case
    subject = f"{model}'s KV cache of {case.tokens:,} tokens"
    how = f"at TP {tp(case.prefill_tp, case.decode_tp)}{circumstances(case.setting)}"
    how += f", in pages of {case.page_tokens:,} tokens" * names_page
    if not case.measured:
        return f"{subject} was not measured {how}: {_counted(case, case.tests)} gave no figure."
    verdict = "; ".join([_yardstick(case), *_outcome(case)])
    return (
        f"{subject} crosses in {number(case.hand_over_ms)} ms {how} ({_spread(case)}): {verdict}."
    )


def headlines(answer: Answer) -> Iterator[str]:
    """Of the longest prompt on each path, with the fewest requests and the advised page."""
    advised = {(advice.setting, advice.tokens): advice.page_tokens for advice in answer.pages}
    by_path: dict[tuple[bool, str | None], list[CaseAnswer]] = defaultdict(list)
    for case in answer.cases:
        by_path[case.setting.over_nvlink, case.setting.memory].append(case)

    def precedence(case: CaseAnswer) -> tuple[int, int, bool]:
        is_advised = advised.get((case.setting, case.tokens)) == case.page_tokens
        return -case.tokens, case.setting.in_flight, not is_advised

    for own in by_path.values():
        yield sentence(min(own, key=precedence), names_page=bool(answer.pages))


def _advice(alike: Sequence[PageAdvice]) -> str:
    first, within = alike[0], f"within {NEAR - 1:.0%} of"
    lengths = ", ".join(f"{advice.tokens:,}" for advice in alike)
    start = f"For {' and '.join(lengths.rsplit(', ', 1))} tokens{circumstances(first.setting)}"
    if first.page_tokens is None:
        return f"{start}, no page size was measured."
    multiples = sorted(advice.multiple or 0 for advice in alike)
    span = " to ".join(dict.fromkeys(map(times, (multiples[0], multiples[-1]))))
    yardstick = "the wire" if first.against == "wire" else "a contiguous transfer"
    page = f"{first.page_tokens:,} tokens ({span} times)"
    if first.is_near:
        text = f"{start}, the smallest page {within} {yardstick} is {page}"
    else:
        text = f"{start}, no page comes {within} {yardstick}; the best is {page}"
    unmeasured = sum(advice.unmeasured for advice in alike)
    text += "; no line rate is known" * (first.against == "control")
    return text + f"; {unmeasured:,} test(s) gave no figure" * bool(unmeasured) + "."


def _page_advice(answer: Answer) -> list[str]:
    """Lengths with the same advice share a sentence."""
    alike: dict[object, list[PageAdvice]] = defaultdict(list)
    for advice in answer.pages:
        alike[advice.setting, advice.against, advice.is_near, advice.page_tokens].append(advice)
    return list(map(_advice, alike.values()))


def remarks(answer: Answer) -> Iterator[str]:
    """On all cases, since a headline is of a good one."""
    cases = answer.cases
    missed = sum(case.on_target is not None and case.on_target < case.measured for case in cases)
    if missed and len(cases) > 1:
        yield f"The target is missed in {missed} of {len(cases)} cases."
    yield from _page_advice(answer)


def summary(answer: Answer) -> list[str]:
    return [*headlines(answer), *remarks(answer)]


def of_test(kv: HandOver) -> str:
    """Of one that was measured."""
    wire = f"{times(kv.wire_multiple)} times the wire's time" if kv.wire_multiple else None
    parts = (
        f"hand-over of {kv.tokens:,} tokens from {kv.prefill} to {kv.decode}: "
        f"median {number(kv.hand_over_ms)} ms",
        f"{tail(kv)} ms",
        kv.retest_ms and f"{number(kv.retest_ms)} ms when retested",
        f"{kv.posting_share or 0:.0%} spent posting",
        wire,
        f"contiguous control {number(kv.control_ms)} ms",
        f"{number(kv.requests_per_second)} requests a second",
    )
    return "; ".join(part for part in parts if part)
