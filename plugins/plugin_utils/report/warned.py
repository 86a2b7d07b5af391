"""Why tests have the status `warn`: a line for each kind of reason, however many share it."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from ..model.results import TestResult
from .grades import Grades
from .wording import why

_PARTICULARS = re.compile(r"\S*\d\S*")  # figures, ports, and most names of nodes
_MAX_KINDS = 8


def _kinds(tests: Sequence[TestResult], grades: Grades) -> list[list[TestResult]]:
    """The worst first, among the kinds and in each."""
    alike: dict[tuple[str, str], list[TestResult]] = defaultdict(list)
    warned = (test for test in tests if test.status == "warn" and test.reasons)
    for test in sorted(warned, key=grades.badness):
        alike[grades.of(test), _PARTICULARS.sub("", why(test))].append(test)
    return list(alike.values())


def lines(tests: Sequence[TestResult], grades: Grades) -> Iterator[str]:
    found = _kinds(tests, grades)
    for own in found[:_MAX_KINDS]:
        many = f"{len(own)} tests, such as " if len(own) > 1 else ""
        yield f"{many}{own[0].id}: {why(own[0])}"
    if rest := sum(map(len, found[_MAX_KINDS:])):
        yield f"{rest} more test(s), for reasons that results.csv gives"
