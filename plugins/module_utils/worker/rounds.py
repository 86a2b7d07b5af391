"""A node's rounds. Each of its tests in one has a thread, and the caller's thread conducts them."""

from __future__ import annotations

import contextlib
import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence

from ..contract import schedule, share
from ..contract.schedule import Plan, Test
from .attempt import Attempt, needs_rerun
from .barriers import Barriers
from .context import Context
from .flow import Flow
from .gate import HOLD_SECONDS, Gate
from .offers import offer_ahead
from .peers import in_background

_SET_UP_SECONDS = 60  # of a flow
_PROBES_HOLD_SECONDS = 30  # under load, where all of the cluster has to get ready


def _run_test(context: Context, test: Test, gate: Gate | None) -> set[str]:
    outcomes = Attempt(context, test, 1, test.case["runtime"], gate).run()
    if needs_rerun(outcomes, test):
        assert test.case["rerun_runtime"] is not None
        outcomes = Attempt(context, test, 2, test.case["rerun_runtime"], None).run()
    return outcomes


class Rounds:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._node = context.config["node"]
        self._barriers = (
            Barriers(context.peers, self._node, context.changed) if context.peers else None
        )

    def _others(self, tests: Sequence[Test]) -> set[str]:
        return {node for test in tests for node in test.nodes} - {self._node}

    def _gate(self, tests: Sequence[Test], seconds: int = HOLD_SECONDS) -> Gate:
        labels = (test.label for test in tests if test.initiator == self._node)
        return Gate(self._context.changed, labels, seconds)

    @contextlib.contextmanager
    def _running(
        self, tests: Sequence[Test], runs: Sequence[Callable[[], set[str]]]
    ) -> Iterator[set[str]]:
        """Yields the outcomes, which are whole once it is left."""
        context, outcomes = self._context, set[str]()

        def collect(run: Callable[[], set[str]]) -> None:
            outcomes.update(run())

        if context.peers:
            context.peers.turn_to(self._others(tests))
        if tests:
            context.engine.rest(but=[rail for test in tests for rail in context.rails_of(test)])
        threads = [in_background(functools.partial(collect, run)) for run in runs]
        yield outcomes
        for thread in threads:
            thread.join()
        context.workspace.remove_scratch()

    def _test(self, tests: Sequence[Test], upcoming: Sequence[Test] = ()) -> set[str]:
        gate = self._gate(tests) if len(tests) > 1 else None
        runs = [functools.partial(_run_test, self._context, test, gate) for test in tests]
        with self._running(tests, runs) as outcomes:
            if gate:
                gate.open_when_due()
            # Meanwhile, so that the next round need not wait.
            for test in upcoming:
                offer_ahead(self._context, test)
            for node in self._others(upcoming):
                assert self._context.peers is not None
                self._context.peers.watch(node)
        return outcomes

    def _load(self, turn: share.Turn, plan: Plan) -> set[str]:
        assert self._barriers is not None
        meet, heads, case = self._barriers.meet, plan["share"]["leaders"], plan["load"]["case"]
        hold = _PROBES_HOLD_SECONDS if case["runtime"] == "direct" else HOLD_SECONDS
        gate = self._gate(turn.tests, hold)
        flows = [Flow(self._context, test, gate) for test in turn.tests]
        meet(f"{turn.round}-idle", heads)
        with self._running(turn.tests, [flow.run for flow in flows]) as outcomes:
            set_up = time.monotonic() + _SET_UP_SECONDS
            meet(f"{turn.round}-held", heads, gate.is_full, lambda: min(gate.deadline, set_up))
            for flow in flows:
                flow.note_start(gate)
            gate.open()
            due = time.monotonic() + case["timeout"]
            meet(
                f"{turn.round}-measured",
                heads,
                lambda: all(flow.is_settled for flow in flows),
                lambda: due,
            )
            for flow in flows:
                flow.stop()
        return outcomes

    def measure(self, plan: Plan) -> None:
        started = time.monotonic()
        turns, later = itertools.tee(share.turns(plan))
        for turn, following in itertools.zip_longest(turns, itertools.islice(later, 1, None)):
            upcoming = following.tests if following else []
            outcomes = self._load(turn, plan) if turn.pattern else self._test(turn.tests, upcoming)
            self._context.spool.write(
                "round",
                round=turn.round,
                case=turn.pattern or turn.case,
                seconds=time.monotonic() - started,
                outcomes=sorted(outcomes),
                leads=turn.leads,
            )

    def retest(self, plan: Plan) -> None:
        """One round at a time in the whole cluster."""
        rounds, peers = list(schedule.rounds(plan)), self._context.peers
        started = time.monotonic()
        if peers and share.own_tests(plan):
            peers.enter_wave(rounds[0][0].label, self._context.config["patience"])
        for index, tests in enumerate(rounds):
            if own := [test for test in tests if self._node in test.nodes]:
                if self._barriers:
                    self._barriers.await_turn(tests, rounds[:index])
                self._test(own)
                if self._barriers:
                    self._barriers.announce_end(tests)
                if tests[0].initiator == self._node:
                    seconds = time.monotonic() - started
                    self._context.spool.write("retest", round=index + 1, seconds=seconds)
