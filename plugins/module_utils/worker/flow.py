"""One node's part in a flow under load, which gives its figure and sends on until it is stopped."""

from __future__ import annotations

import time
from typing import Any

from ..contract.schedule import FLOW_MARGIN, Test
from .attempt import Attempt, DeadlinePassed
from .context import Context
from .gate import Gate

_CUT = "cut"  # an outcome: the initiator was killed at the stop, as nixlbench has to be


class Flow(Attempt):
    def __init__(self, context: Context, test: Test, gate: Gate) -> None:
        super().__init__(context, test, 1, test.case["runtime"], gate)
        self._seconds = test.case["timeout"] + FLOW_MARGIN
        self._is_stopped = False
        self._course: dict[str, Any] = {}  # its times are the wall clock's

    @property
    def is_settled(self) -> bool:
        """It has its figure, or this node will get none."""
        sends = self._node == self._test.initiator
        return not sends or self.is_over or any(rank.first_row for rank in self._ranks)

    def note_start(self, gate: Gate) -> None:
        self._course["together"] = not gate.awaits(self._test.label)

    def stop(self) -> None:
        with self._context.changed:
            self._is_stopped = True
            self._context.changed.notify_all()

    def _release(self) -> None:
        self._course["released"] = time.time()
        super()._release()

    def _send_until_stopped(self) -> None:
        [(rank, process)] = self._ranks.items()
        self._await(lambda: self._is_stopped or rank.ended)
        self._course.update(measured=rank.first_row, ended=time.time(), ran_out=rank.ended)
        if not (rank.ended or rank.first_row):
            raise DeadlinePassed(f"no figure within {self._test.case['timeout']} s under load")
        if self._runtime == "direct":
            process.tell("stop")
        else:
            self._stop_ranks(_CUT)
        self._record("flow", {**self._course, "cut": rank.stopped_by == _CUT})
        self._await(self._all_ended)

    def _see_through(self) -> None:
        if self._node == self._test.initiator:
            self._send_until_stopped()
            return
        # Not before its initiator, whose log would otherwise end with an error.
        self._await(lambda: self._all_ended() or _CUT in (self._received("end") or "").split())
        self._stop_ranks(_CUT)

    def _outcomes(self) -> set[str]:
        is_cut = any(rank.stopped_by == _CUT for rank in self._ranks)
        return {_CUT} if is_cut else super()._outcomes()
