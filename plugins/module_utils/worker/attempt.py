"""One node's part in one attempt at a test.

Both workers say `ready`, and the deadline starts; meanwhile they agree on a port; the ranks start
in order, the target's after the initiator's `up`; and both say how it went in `end`.
"""

from __future__ import annotations

import contextlib
import functools
import math
import socket
import time
from collections.abc import Callable
from pathlib import Path

from .. import network
from ..contract import signatures
from ..contract.names import group_prefix
from ..contract.schedule import Runtime, Test, ports_of
from ..contract.workload import FILE_BACKENDS, target_verifies
from ..errors import NixlopsError
from .context import Context
from .engines import Launch, Seat
from .gate import HOLD_SECONDS, Gate
from .line import Line
from .offers import WITH_A_PORT, promise_port, signal_name
from .peers import Peers
from .ranks import EngineProcess, Rank

# Time for a rank to end by itself, and say why, once another has failed.
_GRACE_SECONDS = 10
_NO = "no"
_HOLDS = (signatures.HELD, signatures.CONFIGURATION)


class DeadlinePassed(NixlopsError):
    pass


def _outcome(rank: Rank) -> str:
    if signatures.CONSISTENCY_FAILED in rank.seen:
        return "failed"
    if rank.stopped_by:
        return "failed" if rank.stopped_by == "deadline" else "stopped"
    if rank.exit_code == signatures.ABORTED and signatures.ASIO_ABORT in rank.seen:
        return "asio-setup" if rank.seen.keys() & signatures.ASIO_SETUP_FAILURES else "hangup"
    return "ok" if rank.exit_code == 0 else "failed"


def needs_rerun(outcomes: set[str], test: Test) -> bool:
    """Only ASIO's own traps earn a second attempt; it must never hide a crash or bad data."""
    if "failed" in outcomes or not test.case["rerun_runtime"]:
        return False
    if "asio-setup" in outcomes:
        return "measuring" not in outcomes
    return "hangup" in outcomes and target_verifies(test.case["effective"])


class Attempt:
    def __init__(
        self, context: Context, test: Test, number: int, runtime: Runtime, gate: Gate | None
    ) -> None:
        """The test's peer must be among the present ones."""
        self.is_over = False  # on this node
        self._context = context
        self._test = test
        self._number = number
        self._runtime = runtime
        self._node = context.config["node"]
        self._peer = next((node for node in test.nodes if node != self._node), None)
        self._group = f"{group_prefix(context.config['token'])}{test.label}-{number}"
        self._gate = gate
        self._seconds = test.case["timeout"] + (HOLD_SECONDS if gate else 0)
        self._deadline = math.inf
        self._port: int | None = None
        self._line = Line(self._group, context.config["key"], context.changed)
        self._ranks: dict[Rank, EngineProcess] = {}

    @property
    def _peers(self) -> Peers:
        assert self._context.peers is not None
        return self._context.peers

    def _send(self, signal: str, value: str = "") -> None:
        if self._peer:
            self._peers.send(self._peer, signal_name(self._test, self._number, signal), value)

    def _received(self, signal: str) -> str | None:
        in_etcd = self._peers.received(signal_name(self._test, self._number, signal))
        return self._line.heard.get(signal, in_etcd)

    def _record(self, kind: str, fields: object) -> None:
        self._context.spool.write(kind, test=self._test.id, attempt=self._number, fields=fields)

    def _trouble(self) -> str | None:
        if any(rank.ended and rank.exit_code != 0 for rank in self._ranks):
            return f"a process on {self._node} failed"
        if not self._peer:
            return None
        peer_outcomes = self._received("end")
        if peer_outcomes is None:
            return self._peers.why_gone(self._peer)
        all_well = set(peer_outcomes.split()) <= {"ok", "measuring"}
        return None if all_well else f"the test failed on {self._peer}"

    def _all_ended(self) -> bool:
        return all(rank.ended for rank in self._ranks)

    def _await(self, done: Callable[[], bool], pause: float = 1.0) -> None:
        """`pause` is the first between two looks at what notifies nobody. Later ones are longer."""
        give_up = math.inf
        with self._context.changed:
            while not done():
                now = time.monotonic()
                if not self._peer or self._received("ready") is not None:
                    self._deadline = min(self._deadline, now + self._seconds)
                trouble = self._trouble()
                if trouble:
                    give_up = min(give_up, now + _GRACE_SECONDS)
                    if self._all_ended() or now >= min(give_up, self._deadline):
                        raise NixlopsError(trouble)
                if now >= self._deadline:
                    raise DeadlinePassed(f"no end within {self._test.case['timeout']} s")
                self._context.changed.wait(min(pause, self._deadline - now))
                pause = min(pause * 1.2, 1.0)

    def _await_signal(self, signal: str) -> str:
        if not self._peer:
            return ""
        self._await(lambda: self._received(signal) is not None)
        return self._received(signal) or ""

    def _listen(self) -> socket.socket:
        """Where the range is too small for all rails, one waits for another's port."""
        context = self._context
        with context.changed:
            while True:
                try:
                    return promise_port(context)
                except NixlopsError:
                    if not (context.ports and context.config["port_range"]):
                        raise
                    self._await(functools.partial(context.ports.__ne__, context.ports.copy()))

    def _offer_port(self) -> tuple[str, int]:
        """The peer tries the port while the worker holds it, before the engine binds it."""
        offered = self._context.offered.pop(self._test.label, None)
        with offered or self._listen() as listener:
            self._port = port = listener.getsockname()[1]
            self._line.answer(listener)
            if not offered:
                self._send("port", str(port))
            try:
                if self._await_signal("reached") == _NO:
                    self._send("listening")
                    self._await(lambda: False)  # for the peer, which says why
            finally:
                # Closing would not do: another test's process holds a copy while it starts.
                with contextlib.suppress(OSError):
                    listener.shutdown(socket.SHUT_RDWR)
        return self._context.config["address"] or "", port

    def _try_port(self) -> tuple[str, int]:
        offered = self._await_signal("port")
        if not (offered.isdecimal() and 0 < int(offered) < 65536):
            raise NixlopsError(f"{self._test.initiator} offered no valid port")
        meeting = (self._peers.address(self._test.initiator), int(offered))
        if self._received("ready") is None:
            with contextlib.suppress(OSError):  # its test before may fill or upset the link
                self._line.call(meeting)
                return meeting
            self._await_signal("ready")
        try:
            self._line.call(meeting)
        except OSError as error:
            # The offer may be old, and its worker dead.
            self._send("reached", _NO)
            self._await_signal("listening")
            raise NixlopsError(
                f"{self._node} cannot reach {self._test.initiator} at TCP port "
                f"{network.host_port(*meeting)} ({error.strerror or error}); "
                "open it, or set nixlops_port_range or nixlops_address"
            ) from error
        return meeting

    def _prepare(self) -> Launch:
        case = self._test.case
        address = port = None
        if self._runtime in WITH_A_PORT:
            initiates = self._node == self._test.initiator
            address, port = self._offer_port() if initiates else self._try_port()
        self._await_signal("ready")
        scratch = {}
        if case["effective"]["backend"] in FILE_BACKENDS and "filenames" not in case["options"]:
            # A fresh folder: nixlbench reuses old files, and a checked READ then fails falsely.
            parent = Path(case["options"].get("filepath", "."))
            size = case["effective"]["total_buffer_size"]
            folder = self._context.workspace.make_scratch(parent, self._test.label, size)
            scratch["filepath"] = str(folder)
        manner = (self._seconds, self._gate is not None, self._test.pattern is not None)
        return Launch(case, self._runtime, self._group, address, port, scratch, *manner)

    def _is_up(self, rank: Rank, launch: Launch) -> bool:
        """Arrival decides a nixlbench rank, so the next one waits until this one has its place."""
        if launch.runtime == "direct":
            return not rank.ended and signatures.LISTENING in rank.seen
        if launch.port:
            return not rank.ended and network.is_listening(launch.port)
        return signatures.REGISTERED in rank.seen

    def _start_ranks(self, launch: Launch) -> None:
        context, roles = self._context, self._test.case["roles"]
        for index, role in enumerate(roles):
            if self._test.node_of(index) != self._node:
                continue
            if index and self._test.node_of(index - 1) != self._node:
                self._await_signal("up")
            key = {"test": self._test.id, "attempt": self._number, "rank": index}
            rank = Rank(key, context.spool, context.secrets, context.changed)
            rank.describe(node=self._node, role=role, runtime=self._runtime)
            seat = Seat(index, role, self._test.place_of(index), context.rail_of(self._test, index))
            self._ranks[rank] = context.engine.start(launch, seat, rank)
            # The probe's ranks know their places, and need only rank 0 to listen.
            if index < len(roles) - 1 and not (index and launch.runtime == "direct"):
                self._await(functools.partial(self._is_up, rank, launch), pause=0.004)
        if self._peer and self._node == self._test.initiator:
            self._line.say_up()
            self._send("up")  # a firewall may have forgotten a line that was idle for long

    def _release(self) -> None:
        next(iter(self._ranks.values())).release()

    def _hold(self, gate: Gate) -> None:
        rank = next(iter(self._ranks))
        self._await(lambda: rank.ended or not rank.seen.keys().isdisjoint(_HOLDS))
        if not rank.ended:
            # nixlbench's target may have been waiting ever since the two met.
            since = rank.seen.get(signatures.ALL_MET, time.monotonic())
            gate.hold(self._test.label, since, self._release)

    def _see_through(self) -> None:
        self._await(self._all_ended)

    def _outcomes(self) -> set[str]:
        return set(map(_outcome, self._ranks))

    def _stop_ranks(self, reason: str) -> None:
        for rank, process in self._ranks.items():
            if not rank.ended:
                rank.stopped_by = reason
                process.kill()
        with self._context.changed:
            self._context.changed.wait_for(self._all_ended, _GRACE_SECONDS)
        for rank in self._ranks:
            rank.end(None)  # only acts on one that is stuck in the kernel

    def _record_counters(self) -> None:
        ports = [
            port for rail in self._context.rails_of(self._test) if rail for port in ports_of(rail)
        ]
        if self._peer and (rises := self._context.watch.rises(ports)):
            self._record("counters", rises)

    def _exchange(self, outcomes: set[str]) -> set[str]:
        """Both workers must learn both outcomes, or only one of them would start a rerun."""
        if not (peer := self._peer):
            return outcomes
        self._send("end", " ".join(sorted(outcomes)))
        self._peers.discard(signal_name(self._test, self._number, ""), last="end")
        if self._runtime == "direct" and outcomes == {"ok"}:
            return outcomes  # the probe's ranks have already agreed on that
        with self._context.changed:
            self._context.changed.wait_for(
                lambda: self._received("end") is not None or self._peers.why_gone(peer)
            )
        return outcomes | set((self._received("end") or "failed").split())

    def run(self) -> set[str]:
        """Return how it went for the ranks on both nodes."""
        outcomes = set()
        if self._runtime == "etcd":
            self._peers.groups.add(self._group)
        try:
            self._send("ready")
            self._start_ranks(self._prepare())
            if self._gate and self._node == self._test.initiator:
                self._hold(self._gate)
            self._see_through()
        except NixlopsError as error:
            timed_out = isinstance(error, DeadlinePassed)
            consequence = str(error) == self._trouble()
            self._stop_ranks("deadline" if timed_out else "worker")
            outcomes.add("stopped" if consequence else "failed")
            why = {"reason": str(error), "timed_out": timed_out, "consequence": consequence}
            self._record("abandoned", why)
        self._line.close()
        with self._context.changed:
            self.is_over = True
            self._context.ports.discard(self._port or 0)
            self._context.changed.notify_all()
        if self._gate:
            self._gate.excuse(self._test.label)
        self._record_counters()
        outcomes |= self._outcomes()
        if any(signatures.TABLE_HEADER in rank.seen for rank in self._ranks):
            outcomes.add("measuring")
        outcomes = self._exchange(outcomes)
        if self._runtime == "etcd":
            self._peers.forget_group(self._group)
        return outcomes
