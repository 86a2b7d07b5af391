"""The rails that tests have used. A hand-over has a group of them, and its `rail` is the first."""

from collections.abc import Sequence

from ..model.results import TestResult


def _of_legs(tests: Sequence[TestResult]) -> set[int | None]:
    legs = (leg for test in tests if test.kv for leg in test.kv.legs)
    return {rail for leg in legs for rail in (leg.prefill_rail, leg.decode_rail)}


def used(tests: Sequence[TestResult]) -> list[int]:
    return sorted(r for r in {*_of_legs(tests), *(test.rail for test in tests)} if r is not None)


def numbers(tests: Sequence[TestResult]) -> str:
    """Of tests with one `rail`. Only a measured hand-over tells the rest of its group."""
    rails, kv = used(tests), tests[0].kv
    if rails and kv and max(kv.prefill_tp, kv.decode_tp) > 1 and not _of_legs(tests):
        return f"from {rails[0]}"
    if len(rails) > 1 and rails[-1] - rails[0] == len(rails) - 1:
        return f"{rails[0]}-{rails[-1]}"
    return ",".join(map(str, rails))


def name(tests: Sequence[TestResult]) -> str:
    """Empty if they have no rail."""
    which = numbers(tests)
    return which and f"{'rail' if which.isdigit() else 'rails'} {which}"
