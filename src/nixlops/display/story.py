"""The lines that a command prints while its playbook runs. They are few, however large the run."""

import re
from collections import Counter
from collections.abc import Callable

from ansible_collections.nixlops.bench.plugins.plugin_utils.model.progress import (
    Confirmed,
    Event,
    Progress,
    Retesting,
)
from ansible_collections.nixlops.bench.plugins.plugin_utils.report.checks import check_rows
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder

from ..watcher import Watcher
from .position import CLEAN_UP, CLUSTER, PREFLIGHT, SET_UP, Position

_WARNING = re.compile(r"^\[(?:DEPRECATION )?WARNING\].*(?:\n(?![\[\n]|\w+: \[).+)*", re.M)
_PARTICULARS = re.compile(r"'[^']*'|\S*\d\S*")  # by which one warning differs between nodes
_MAX_ALIKE, _MAX_CHECKS, _MAX_NOTES, _MAX_WAVES, _MAX_FINDINGS = 3, 3, 11, 3, 12
_ROUND_LINES = 10
# Ansible tells that these roles have nothing to do, which is the usual case.
_ROUTINE = ("Toolkit phase skipped", "No image is built")


class Warnings(Watcher):
    """Of Ansible's output, only these, unless it `shows_all`."""

    def __init__(self, tell: Callable[[str], None], shows_all: bool) -> None:
        self._tell, self._shows_all = tell, shows_all
        self._counts: Counter[str] = Counter()
        self._told: set[str] = set()

    def _tell_a_few(self, kind: str, limit: int, line: str, then: str = "") -> None:
        """Each line once. `then` stands for all beyond the limit."""
        if line not in self._told:
            self._told.add(line)
            self._counts[kind] += 1
            if self._counts[kind] <= limit:
                self._tell(line)
            elif self._counts[kind] == limit + 1 and then:
                self._tell(f"nixlops: {then}")

    def output(self, text: str) -> None:
        if self._shows_all:
            self._tell(text)
            return
        for warning in _WARNING.findall(text):
            kind = _PARTICULARS.sub("", warning)
            self._tell_a_few(kind, _MAX_ALIKE, warning, "more warnings are alike; -v shows all")


class Story(Warnings):
    """For a log or a pipe."""

    def __init__(
        self, tell: Callable[[str], None], answer: Callable[[str], None], shows_all: bool = False
    ) -> None:
        """`answer` gets all that the steps say, where they measure nothing."""
        super().__init__(tell, shows_all)
        self._answer, self._role = answer, ""
        self.position = Position()
        self._run: RunFolder | None = None
        self._only_looks = False

    def _is_preparing(self) -> bool:
        is_early = self.position.phase in ("", CLUSTER, PREFLIGHT, SET_UP)
        return is_early and not (self._only_looks or self._shows_all)

    def opened(self, run: RunFolder, only_looks: bool) -> None:
        self._run, self._only_looks = run, only_looks
        if not only_looks:
            self.position.will_measure()

    def said(self, text: str) -> None:
        if self._only_looks:
            self._answer(text)
        elif self._is_preparing() and not self._run:
            self._tell(text)  # of a playbook before ours
        elif self._is_preparing():
            self._notes(text)

    def _notes(self, text: str) -> None:
        """The sentences, without the tables."""
        for line in text.splitlines():
            if line and "  " not in line and not line.startswith(_ROUTINE):
                self._note(line)

    def _note(self, line: str) -> None:
        self._tell_a_few(self._role, _MAX_NOTES, line)

    def _checks(self, run: RunFolder) -> None:
        """Once there is a plan, a warning has named the nodes that are left out."""
        levels = ("warn",) if run.plan_file.exists() else ("warn", "fail")
        shown = [check for check in run.all_checks if check.level in levels]
        for level, name, nodes, text in reversed(list(check_rows(shown, len(run.info["nodes"])))):
            line = f"{level}: {name}{f' on {nodes}' * bool(nodes)}: {text}"
            self._tell_a_few(level, _MAX_CHECKS, line, "`nixlops preflight` shows further checks")

    def role(self, name: str) -> None:
        if name in (self._role, "nixlops"):  # that one only holds the steps that others share
            return
        if self._run and self._is_preparing():
            self._checks(self._run)
            if forecast := self._run.forecast:
                self.position.planned(forecast)
        self._role, before = name, self.position.phase
        self.position.role(name)
        if self.position.phase != before and not (self._shows_all or self._only_looks):
            self._progress(f"nixlops: {self.position.phase.lower()}")

    def _progress(self, line: str, is_wave: bool = False) -> None:
        if is_wave:
            self._tell_a_few("wave", _MAX_WAVES, line, "further waves of retests follow")
        else:
            self._tell(line)

    def event(self, event: Event) -> None:
        if self.position.phase != CLEAN_UP:
            self.position.event(event)
        match event:
            case _ if self._shows_all:
                pass  # it is in Ansible's output
            case Progress(round=done, rounds=rounds):
                if done == 1 or done * _ROUND_LINES % rounds < _ROUND_LINES:
                    self._progress(str(event))
            case Retesting(round=0):
                self._progress(str(event), is_wave=True)
            case Confirmed():
                self._tell_a_few("finding", _MAX_FINDINGS, str(event), "the verdict has more")

    def stopping(self) -> None:
        self.position.stop()
        self._tell("nixlops: stopping, and cleaning up the nodes; this can take a moment")

    def close(self) -> None:
        """The playbook has ended."""
