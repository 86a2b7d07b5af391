"""What the ranks of an elastic test did, from the drill's log or from that of NIXL's own test."""

import json
import re
import signal
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.elastic.events import EVENT
from ...module_utils.errors import NixlopsError

SIGTERM = -signal.SIGTERM
# Searched for anywhere, since the processes print into each other's lines.
_UPSTREAM = re.compile(
    r"Process (?P<process>\d{1,4}) -> global_rank=(?P<joiner>\d{1,4}),"
    r"|global_rank=(?P<rank>\d{1,4}), local_rank=\d+ -> (?:"
    r"start phase (?P<start>\d{1,4})|end phase (?P<end>\d{1,4})|(?P<done>done)"
    r"|detected (?:unexpected )?rank failures: \{(?P<lost>[\d, ]{0,999})\})"
    r"|\[rank (?P<speaker>\d{1,4})\] (?:(?P<dying>Killing rank)"
    r"|Dispatch \+ combine bandwidth: (?P<gb_s>\d{1,9}(?:\.\d+)?) GB/s)"
    r"|(?P<sigterm>SIGTERM \(15\) received)"
    r"|rank (?P<witness>\d{1,4}), local_rank=\d+ phase \d+: "
    r"unexpected failures \{(?P<unexpected>[\d, ]{0,999})\}"
    r"|worker (?P<worker>\d{1,4}) \(exit code (?P<code>-?\d{1,4})\)"
)


@dataclass
class Life:
    """One process's time as a rank."""

    phase: int | None = None  # the last that it has begun
    finished: dict[int, float | None] = field(default_factory=dict)  # phases, to their GB/s
    lost: dict[tuple[int, int], float | None] = field(default_factory=dict)  # by phase and peer
    exit_code: int | None = None  # negative for a signal; None if the log does not say


@dataclass
class Trace:
    lives: dict[int, list[Life]] = field(default_factory=lambda: defaultdict(list))
    sigterm_exits: int = 0
    errors: list[str] = field(default_factory=list)
    lack: tuple[str, str] | None = None  # the kind of what is missing, and the reason
    command: list[str] = field(default_factory=list)
    validates: bool = True

    def life(self, rank: int | str) -> Life:
        """The rank's latest."""
        lives = self.lives[int(rank)]
        if not lives:
            lives.append(Life())
        return lives[-1]


def _take_event(trace: Trace, event: dict[str, Any]) -> None:
    match event["elastic"]:
        case "join":
            trace.lives[int(event["rank"])].append(Life())
        case "start":
            trace.life(event["rank"]).phase = int(event["phase"])
        case "end":
            speed = event["gb_s"] and float(event["gb_s"])
            trace.life(event["rank"]).finished[int(event["phase"])] = speed
        case "lost":
            seconds = event["seconds"] and float(event["seconds"])
            trace.life(event["rank"]).lost[int(event["phase"]), int(event["peer"])] = seconds
        case "exit":
            trace.life(event["rank"]).exit_code = int(event["code"])
            trace.sigterm_exits += event["code"] == SIGTERM
        case "error":
            trace.errors.append(str(event["message"]))
        case "lack":
            trace.lack = (str(event["kind"]), str(event["reason"]))
        case "command":
            trace.command, trace.validates = list(map(str, event["command"])), event["validates"]


class _Upstream:
    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._by_process: dict[str, Life] = {}
        self._speeds: dict[str, float] = {}
        self._dying: list[Life] = []

    def _lose(self, rank: str, peers: str) -> None:
        life = self._trace.life(rank)
        life.lost.update({(life.phase or 0, int(peer)): None for peer in re.findall(r"\d+", peers)})

    def take(self, found: re.Match[str]) -> None:
        trace = self._trace
        if found["joiner"]:
            trace.lives[int(found["joiner"])].append(Life())
            self._by_process.setdefault(found["process"], trace.life(found["joiner"]))
        elif found["start"]:
            trace.life(found["rank"]).phase = int(found["start"])
        elif found["end"]:
            speed = self._speeds.pop(found["rank"], None)
            trace.life(found["rank"]).finished[int(found["end"])] = speed
        elif found["done"]:
            trace.life(found["rank"]).exit_code = 0
        elif found["lost"] or found["unexpected"]:
            self._lose(found["rank"] or found["witness"], found["lost"] or found["unexpected"])
        elif found["gb_s"]:
            self._speeds[found["speaker"]] = float(found["gb_s"])
        elif found["dying"]:
            self._dying.append(trace.life(found["speaker"]))
        elif found["sigterm"]:  # the line names no rank
            trace.sigterm_exits += 1
            if self._dying:
                self._dying.pop(0).exit_code = SIGTERM
        elif found["worker"] in self._by_process:
            self._by_process[found["worker"]].exit_code = int(found["code"])


def read(lines: Iterable[str]) -> Trace:
    """Takes the lines of standard output, and then those of standard error."""
    trace = Trace()
    upstream = _Upstream(trace)
    for line in lines:
        before, marker, event = line.partition(EVENT)
        try:
            for found in _UPSTREAM.finditer(before):
                upstream.take(found)
            if marker:
                _take_event(trace, json.loads(marker + event))
        except (ValueError, LookupError, TypeError, OverflowError, RecursionError) as error:
            raise NixlopsError(f"the log has an unreadable event: {line[:120]!r}") from error
    return trace
