"""The probe's drill: lead real NIXL agents through a plan, and tell what each of them did.

It judges nothing, and goes on after any death, so that the log shows how the others fared.
"""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

from ..commands import bound_to_parent
from ..errors import NixlopsError
from ..probe.channel import Channel
from .events import tell
from .member import DETECTION_SECONDS
from .phases import Term, rank_count, terms, victims

_ANSWER_SECONDS = DETECTION_SECONDS + 15
_EXIT_SECONDS = 10


class Process:
    def __init__(self, request: dict[str, Any], term: Term) -> None:
        self.term = term
        self.peers: set[int] = set()  # those that it has not dropped
        near, far = socket.socketpair()
        near.settimeout(_ANSWER_SECONDS)
        self.channel = Channel(near)
        setup = {
            "rank": term.rank,
            "ranks": rank_count(request["phases"]),
            "memory": request["memory"],
            "module": request["module"],
            "socket": far.fileno(),
        }
        env = dict(os.environ)
        if request["memory"] == "VRAM":
            visible = env.get("CUDA_VISIBLE_DEVICES")
            gpus = visible.split(",") if visible else range(request["gpus"])
            env["CUDA_VISIBLE_DEVICES"] = str(gpus[term.rank % len(gpus)])
        with far:
            self._process = subprocess.Popen(
                [sys.executable, sys.argv[0], "member", json.dumps(setup)],
                env=env,
                pass_fds=[far.fileno()],
                preexec_fn=bound_to_parent(),
            )

    def send(self, action: str, **arguments: Any) -> None:
        with contextlib.suppress(OSError):  # its death shows when its reply is read
            self.channel.send([action, arguments])

    def await_exit(self, phase: int) -> None:
        try:
            code = self._process.wait(_EXIT_SECONDS)
        except subprocess.TimeoutExpired as error:
            raise NixlopsError(f"rank {self.term.rank} does not end in phase {phase}") from error
        tell("exit", rank=self.term.rank, phase=phase, code=code)


class Drill:
    def __init__(self, request: dict[str, Any]) -> None:
        self._phases = request["phases"]
        self._waiting = [Process(request, term) for term in terms(self._phases)]
        self._alive: dict[int, Process] = {}
        self._died_at: dict[int, float] = {}
        self._phase = 0

    def _reply(self, rank: int) -> dict[str, Any] | None:
        """None if the rank has died."""
        where = f"rank {rank} in phase {self._phase}"
        try:
            while "dying" in (reply := self._alive[rank].channel.receive()):
                self._died_at[rank] = reply["dying"]
        except socket.timeout as error:
            raise NixlopsError(f"{where}: no answer within {_ANSWER_SECONDS} s") from error
        except (NixlopsError, OSError):
            self._alive.pop(rank).await_exit(self._phase)
            return None
        if "error" in reply:
            raise NixlopsError(f"{where}: {reply['error']}")
        return dict(reply)

    def _ask(
        self, action: str, arguments: Callable[[int], dict[str, Any]]
    ) -> dict[int, dict[str, Any]]:
        """Of all ranks at once. Returns the replies of those that are still alive."""
        for rank, process in self._alive.items():
            process.send(action, **arguments(rank))
        replies = {rank: reply for rank in list(self._alive) if (reply := self._reply(rank))}
        for rank, reply in replies.items():
            for loss in reply["lost"]:
                peer, died = loss["peer"], self._died_at.get(loss["peer"])
                self._alive[rank].peers.discard(peer)
                seconds = round(loss["at"] - died, 6) if died else None
                about = {"rank": rank, "phase": self._phase, "peer": peer}
                tell("lost", **about, seconds=seconds, cause=loss["cause"])
        return replies

    def _regroup(self) -> None:
        """The ranks that stay drop those that leave, and meet those that join."""
        leavers = {r: p for r, p in self._alive.items() if p.term.last < self._phase}
        self._alive = {r: p for r, p in self._alive.items() if r not in leavers}
        joiners = {p.term.rank: p for p in self._waiting if p.term.first == self._phase}
        for rank in joiners:
            self._died_at.pop(rank, None)
        self._ask("drop", lambda _: {"leavers": list(leavers)})
        self._dismiss(leavers)
        for rank, process in joiners.items():
            tell("join", rank=rank, phase=self._phase)
            self._alive[rank] = process
        for rank, process in self._alive.items():
            tell("start", rank=rank, phase=self._phase)
            process.peers.difference_update(leavers)
        cards = {
            rank: reply["card"] for rank, reply in self._ask("introduce", lambda _: {}).items()
        }

        def strangers(rank: int) -> dict[str, Any]:
            new = {peer for peer in cards if peer != rank and (rank in joiners or peer in joiners)}
            self._alive[rank].peers |= new
            return {"cards": {peer: cards[peer] for peer in new}}

        self._ask("meet", strangers)

    def _dismiss(self, leavers: dict[int, Process]) -> None:
        for process in leavers.values():
            process.send("leave")
        for process in leavers.values():
            process.await_exit(self._phase)

    def _transfer(self, doomed: list[int]) -> tuple[int, dict[int, dict[str, Any]]]:
        seed = secrets.randbits(62)
        return seed, self._ask("transfer", lambda rank: {"seed": seed, "die": rank in doomed})

    def _await_detection(self) -> None:
        """Transfers go on until no rank has a dead peer any more, or for too long."""
        deadline = time.monotonic() + DETECTION_SECONDS
        while unaware := [r for r, p in self._alive.items() if p.peers - self._alive.keys()]:
            if time.monotonic() > deadline:
                raise NixlopsError(
                    f"rank {unaware[0]} in phase {self._phase}: its transfers to a dead rank "
                    f"still succeed after {DETECTION_SECONDS} s"
                )
            self._transfer([])

    def _run_phase(self) -> None:
        self._regroup()
        if doomed := victims(self._phases[self._phase]):
            self._transfer(doomed)
        count = None
        while count != len(self._alive):  # a death spoils a measurement
            self._await_detection()
            count = len(self._alive)
            seed, speeds = self._transfer([])
        senders = {rank: [peer for peer in speeds if peer != rank] for rank in speeds}
        for rank in self._ask("check", lambda rank: {"seed": seed, "senders": senders[rank]}):
            tell("end", rank=rank, phase=self._phase, gb_s=speeds[rank]["gb_s"])

    def run(self) -> None:
        for number in range(len(self._phases)):
            self._phase = number
            self._run_phase()
        self._dismiss(self._alive)


def main() -> None:
    try:
        Drill(json.loads(sys.argv[2])).run()
    except NixlopsError as error:
        tell("error", message=str(error))
        os._exit(1)
