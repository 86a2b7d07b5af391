"""Set aside the bad edges that are not their nodes' or their link's doing.

A NIC is as good as its best test, so those that have had none come first. Then come switches,
hosts and colliding flows. What remains is for `attribution`.
"""

from collections.abc import Mapping, Sequence
from typing import Literal

from . import collisions, islands
from .edges import Edge, Ends, Layer
from .hosts import Figure, Host, Hosts
from .islands import Cut
from .survey import Ground, Look

Cause = Literal["switch", "host", "collision", "open"]
_FEW_NODES = 2  # so many slow ones are simply retested alone


def _is_explained(ground: Ground, cut: Cut, edge: Edge) -> bool:
    """A failure, a NIC that is slower still, or more than it lets through, is not its doing."""
    if not cut.crosses(edge.ends):
        return False
    least, most = cut.bounds
    # The nodes of a guess were chosen by their level, which its few retests may not span.
    sides = (side for side in edge.sides if not (cut.is_guess and side[0] in cut.nodes))
    is_own = edge.value == 0 or any(ground.best[side] < least for side in sides)
    return (cut.is_slow_within or edge.value <= most) and (least == 0 or not is_own)


class Fabric:
    def __init__(
        self, grounds: Mapping[Layer, Ground], together: Sequence[Figure], retests: int
    ) -> None:
        """`together` has the figures of rails that ran at once."""
        self.causes: dict[Layer, dict[Ends, Cause]] = {layer: {} for layer in grounds}
        self.cuts: dict[Layer, list[Cut]] = {layer: [] for layer in grounds}
        self.looks: list[Look] = []
        self.leaves_hold = collisions.leaves_hold(grounds.values())
        for ground in grounds.values():
            ground.leaves_hold = self.leaves_hold
        unsettled = {layer: ground.unsettled() for layer, ground in grounds.items() if ground.good}
        are_many = len({node for own in unsettled.values() for node, _ in own}) > _FEW_NODES
        for layer, ground in grounds.items():
            if are_many and ground.rules.can_retest and unsettled.get(layer):
                self.looks += ground.looks_at(unsettled[layer])
                self.causes[layer] = {edge.ends: "open" for edge in (*ground.bad, *ground.doubtful)}
            else:
                self._part(ground)
        self.hosts = Hosts(() if self.looks else together, grounds, self.lies_across_a_cut)
        self.looks += self.hosts.looks
        self._blame_hosts(grounds)
        sifting = collisions.sift(grounds, self.causes, retests)
        self.is_crowded, self.wanted = sifting.is_crowded, sifting.wanted
        for layer, edge in sifting.open:
            self.causes[layer][edge.ends] = "open"
        for layer, edge in sifting.excused:
            self.causes[layer][edge.ends] = "collision"

    def _part(self, ground: Ground) -> None:
        parting, causes = islands.part(ground), self.causes[ground.layer]
        self.looks += parting.looks
        self.cuts[ground.layer] = parting.cuts
        for edge in (*ground.bad, *ground.doubtful):
            if any(_is_explained(ground, cut, edge) for cut in parting.cuts):
                causes[edge.ends] = "switch"
            elif not parting.open.isdisjoint(edge.ends):
                causes[edge.ends] = "open"

    def _blame_hosts(self, grounds: Mapping[Layer, Ground]) -> None:
        by_cause: Mapping[Cause, list[Host]] = {"open": self.hosts.open, "host": self.hosts.slow}
        for cause, hosts in by_cause.items():
            for figure in (figure for host in hosts for figure in host.figures):
                ground = grounds[figure.layer]
                edge, slow = ground.edges.get(figure.ends), ground.rules.slow
                if edge and edge.value and (not edge.alone or edge.value >= slow):
                    self.causes[figure.layer][figure.ends] = cause

    def lies_across_a_cut(self, layer: Layer, ends: Ends) -> bool:
        return any(cut.crosses(ends) for cut in self.cuts.get(layer, ()))
