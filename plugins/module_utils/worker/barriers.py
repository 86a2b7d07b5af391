"""Where many workers wait for each other.

Only a leader follows who has come, and the others follow its word, so that etcd's load is linear in
the workers. A dead leader has successors, and after those each worker looks for itself.
"""

from __future__ import annotations

import functools
import math
import threading
import time
from collections.abc import Callable, Sequence

from ..contract.names import slug
from ..contract.schedule import Test
from ..contract.share import leaders
from .peers import ALIVE, Board, Peers

Condition = Callable[[], object]
Wait = Callable[[Condition], bool]  # False once there is no more reason to wait
# So that the leader's patience ends first, and not all workers post the same at once.
_FOLLOWERS_SLACK = 2


def _never() -> float:
    return math.inf


def _nodes(tests: Sequence[Test]) -> list[str]:
    return list(dict.fromkeys(node for test in tests for node in test.nodes))


class Barriers:
    def __init__(self, peers: Peers, node: str, changed: threading.Condition) -> None:
        self._peers = peers
        self._node = node
        self._changed = changed

    def _wait(self, opened: Board, deadline: Callable[[], float], done: Condition) -> bool:
        with self._changed:
            while not (opened.values or self._peers.lost):
                if done():
                    return True
                if (left := deadline() - time.monotonic()) <= 0:
                    break
                self._changed.wait(min(left, 1))
        return False

    def _outlives(self, wait: Wait, leader: str) -> bool:
        self._peers.watch(leader)
        return wait(lambda: self._peers.why_gone(leader))

    def _pass(
        self,
        name: str,
        heads: list[str],
        arrive: Callable[[Wait], bool],
        lead: Callable[[Wait], object],
        deadline: Callable[[], float],
    ) -> None:
        ahead = heads[: heads.index(self._node)] if self._node in heads else heads
        slack = _FOLLOWERS_SLACK if ahead else 0
        with self._peers.following(f"open/{name}") as opened:
            wait = functools.partial(self._wait, opened, lambda: deadline() + slack)
            if arrive(wait) and all(self._outlives(wait, head) for head in ahead):
                lead(wait)
            with self._changed:
                is_open = bool(opened.values)
        # A successor repeats the word, which would go with a dead leader's lease.
        if not is_open or self._node in heads:
            self._peers.post(f"open/{name}")

    def meet(
        self,
        name: str,
        heads: list[str],
        is_ready: Condition = lambda: True,
        deadline: Callable[[], float] = _never,
    ) -> None:
        """Until all living workers are ready. The first whose deadline passes lets all go."""
        topic = f"ready/{name}"

        def arrive(wait: Wait) -> bool:
            if has_come := wait(is_ready):
                self._peers.post(topic)
            return has_come

        def lead(wait: Wait) -> bool:
            with self._peers.following(ALIVE) as alive, self._peers.following(topic) as ready:

                def is_settled(worker: str) -> bool:
                    return ready.has_posted(worker) or not alive.is_living(worker)

                with self._changed:
                    workers = alive.living
                return all(wait(functools.partial(is_settled, worker)) for worker in workers)

        self._pass(name, heads, arrive, lead, deadline)

    def announce_end(self, tests: Sequence[Test]) -> None:
        self._peers.post(f"ended/{tests[0].label}")

    def _await_end(self, wait: Wait, tests: Sequence[Test]) -> bool:
        """Whether the round has run at all, which it only does after those before it."""
        with self._peers.following(f"ended/{tests[0].label}") as ended:

            def is_settled(node: str) -> object:
                return ended.has_posted(slug(node)) or self._peers.why_gone(node)

            for node in _nodes(tests):
                if not ended.has_posted(slug(node)):
                    self._peers.turn_to([node])
                    if not wait(functools.partial(is_settled, node)):
                        return True
            with self._changed:
                return bool(ended.values)

    def await_turn(self, tests: Sequence[Test], earlier: Sequence[Sequence[Test]]) -> None:
        """Until the nodes of the earlier rounds have announced their ends, or are gone."""

        def lead(wait: Wait) -> bool:
            return any(self._await_end(wait, before) for before in reversed(earlier))

        if earlier:
            self._pass(tests[0].label, leaders(_nodes(tests)), lambda _: True, lead, _never)
