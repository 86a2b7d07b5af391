"""Rails that reach their rate one at a time, but never together. They point at the host.

Flows that collide in the fabric are slow too, but on other rails with each peer.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import filterfalse
from statistics import median
from typing import NamedTuple

from .edges import Ends, Layer, Side, ends_at, facing, sides_of
from .survey import Ground, Look

_LEAST_LOOKS, _MOST_LOOKS = 3, 8
_LEAST_COLLIDING = 0.05
_ENOUGH_CONTROLS = 32
_BY_CHANCE = 1e-4  # that any node of a healthy cluster is taken for slow on so many rails
_Key = tuple[str, tuple[int, ...], Side]


class Figure(NamedTuple):
    """Of one rail, while the pair's others ran too."""

    layer: Layer
    group: tuple[int, ...]  # the rails that run at once
    ends: Ends
    share: float
    round: int | None  # of a survey

    @property
    def sides(self) -> tuple[Side, Side]:
        return sides_of(self.ends)

    def key(self, side: Side) -> _Key:
        return self.layer.case, self.group, side


@dataclass
class Host:
    case: str
    group: tuple[int, ...]
    side: Side
    rails: list[int | None] = field(default_factory=list)  # that were never fast together
    figures: list[Figure] = field(default_factory=list)  # of those

    @property
    def key(self) -> _Key:
        return self.case, self.group, self.side

    @property
    def share(self) -> float:
        return median(figure.share for figure in self.figures)


def _at_once(figures: Iterable[Figure]) -> Iterable[list[Figure]]:
    found: dict[object, list[Figure]] = defaultdict(list)
    for figure in figures:
        found[figure.layer.case, figure.group, figure.ends, figure.round].append(figure)
    return found.values()


class Hosts:
    def __init__(
        self,
        figures: Sequence[Figure],
        grounds: Mapping[Layer, Ground],
        is_explained: Callable[[Layer, Ends], bool],
    ) -> None:
        self.slow: list[Host] = []
        self.open: list[Host] = []
        self.looks: list[Look] = []
        self._grounds = grounds
        # A NIC that is slow by itself says nothing of either host.
        self._figures = [
            figure
            for figure in figures
            if figure.share
            and grounds[figure.layer].clear.issuperset(figure.sides)
            and not is_explained(figure.layer, figure.ends)
        ]
        self._is_explained = is_explained
        self._proven = {(f.layer, side) for f in self._proofs(figures) for side in f.sides}
        self._peers: dict[_Key, list[str]] = {}
        suspects = self._suspects()
        self._suspected = {host.key for host in suspects}
        looked = {(f.key(side), f.round) for f in figures if f.round for side in f.sides}
        self._surveyed = Counter(key for key, _ in looked)
        # How many rails were slow, of how many, in first tests and in surveys of proven hosts.
        self._controls: dict[bool, Counter[tuple[int, int]]] = defaultdict(Counter)
        for own in _at_once(self._figures) if suspects else ():
            if all((figure.layer, side) in self._proven for figure in own for side in figure.sides):
                self._controls[own[0].round is None][sum(map(self._is_slow, own)), len(own)] += 1
        for host in suspects:
            self._examine(host)

    def _is_slow(self, figure: Figure) -> bool:
        return figure.share < self._grounds[figure.layer].rules.slow

    def _proofs(self, figures: Sequence[Figure]) -> Iterator[Figure]:
        """A slow host lets one rail be fast while the others collide, as in the first tests."""
        for own in _at_once(figures):
            mean = sum(figure.share for figure in own) / len(own)
            if own[0].round or not self._is_slow(own[0]._replace(share=mean)):
                yield from filterfalse(self._is_slow, own)

    def _suspects(self) -> list[Host]:
        hosts: dict[_Key, Host] = {}
        for figure in self._figures:
            for side in figure.sides:
                if (figure.layer, side) not in self._proven:
                    key, rail = figure.key(side), figure.layer.rail
                    host = hosts.get(key) or hosts.setdefault(key, Host(*key))
                    host.rails += [rail] * (rail not in host.rails)
                    host.figures.append(figure)
        return [host for host in hosts.values() if len(host.rails) > 1]

    def _colliding(self, rails: int) -> float:
        """How often so many given rails of healthy hosts are all slow. They often are at once."""

        def hits(controls: Counter[tuple[int, int]]) -> float:
            return sum(
                count * (math.comb(slow, rails) / math.comb(of, rails) if of >= rails else 0)
                for (slow, of), count in controls.items()
            )

        first, surveys = self._controls[True], self._controls[False]
        rate = (hits(surveys) + hits(first) / max(1, first.total())) / (surveys.total() + 1)
        return max(rate, _LEAST_COLLIDING**rails)

    def _free_peers(self, host: Host, ground: Ground) -> list[str]:
        """Those that are under no suspicion themselves."""
        key = (host.case, host.group, facing(host.side, ""))
        if key not in self._peers:
            self._peers[key] = [
                node
                for node in ground.nodes
                if (host.case, host.group, facing(host.side, node)) not in self._suspected
                and all(facing(host.side, node) in own.clear for own in self._of_group(host))
            ]
        return self._peers[key]

    def _of_group(self, host: Host) -> list[Ground]:
        layers = (Layer(host.case, rail) for rail in host.group)
        return [self._grounds[layer] for layer in layers if layer in self._grounds]

    def _look(self, host: Host, count: int) -> Look:
        """On all the rails that run together, since the fast ones may be what slows the others."""
        ground, node = self._grounds[Layer(host.case, host.rails[0])], host.side[0]
        free, mates = self._free_peers(host, ground), ground.mates(node)
        choices = ([mate for mate in mates if mate in free], free, mates, ground.nodes)
        steps = (count, -2 - count)  # the neighbours on either side
        peers = (ground.after(node, choice, step) for choice in choices for step in steps)
        pairs = [ends_at(host.side, peer) for peer in peers if peer]
        layers = [own.layer for own in self._of_group(host)]
        ends = min(pairs, key=lambda ends: sum(self._is_explained(on, ends) for on in layers))
        both = (on.rail for on in layers if self._grounds[on].place.keys() >= set(ends))
        # Another pair in its round could collide with it on all rails at once.
        return Look(host.case, tuple(both), ends, 2 * count)

    def _controls_for(self, look: Look, host: Host, ground: Ground) -> Iterator[Look]:
        """The same test with other nodes in the suspect's place."""
        [peer], free = set(look.ends) - {host.side[0]}, self._free_peers(host, ground)
        for other in (ground.after(peer, free, 2 * look.halvings + step) for step in range(4)):
            if other and other not in look.ends:
                yield look._replace(ends=ends_at((other, host.side[1]), peer))

    def _examine(self, host: Host) -> None:
        ground = self._grounds[Layer(host.case, host.rails[0])]
        has_free_peers = any(n != host.side[0] for n in self._free_peers(host, ground))
        telling = [
            figure
            for figure in host.figures
            if figure.round
            and not (
                has_free_peers and all(figure.key(side) in self._suspected for side in figure.sides)
            )
        ]
        rails = len(host.rails)
        by_chance = math.prod(
            _LEAST_COLLIDING**rails if ground.crosses_no_uplink(ends) else self._colliding(rails)
            for ends in {figure.ends for figure in telling}
        )
        is_repeated = len({figure.round for figure in telling}) >= _LEAST_LOOKS
        count = self._surveyed[host.key]
        places = len(ground.nodes) * math.comb(len(host.group), rails)
        if is_repeated and by_chance * places < _BY_CHANCE:
            self.slow.append(host)
        elif count < _MOST_LOOKS and ground.rules.can_retest:
            self.open.append(host)
            look = self._look(host, count)
            self.looks.append(look)
            if count and self._controls[False].total() < _ENOUGH_CONTROLS:
                self.looks += self._controls_for(look, host, ground)
