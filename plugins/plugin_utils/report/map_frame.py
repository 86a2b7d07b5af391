"""The geometry of a large heat map: its cells, and the names of nodes and switches around them."""

import math
from dataclasses import dataclass

from .heatmap import HeatMap

_MAX_SIDE, _MAX_CELL = 768, 16
_LETTER, _LINE = 6.1, 11  # of the labels' font
_MAX_LETTERS = 24
_BAND = 18  # holds the switches' names


@dataclass(frozen=True)
class Frame:
    """Places are counted from the cells' corner, and are the same on both axes."""

    cell: float
    side: float
    margin: int
    labels: list[tuple[float, str]]  # of as many nodes as fit, by their middles
    bands: list[tuple[float, float, str]]  # each switch's start, end and name


def _shortened(name: str, letters: int) -> str:
    """Names tend to differ at their start or their end."""
    if len(name) <= letters:
        return name
    head = (letters - 1) // 2
    return f"{name[:head]}\u2026{name[head + 1 - letters :]}" if letters > 2 else ""


def frame_of(heat_map: HeatMap) -> Frame:
    nodes = heat_map.nodes
    cell = min(_MAX_CELL, _MAX_SIDE / len(nodes))
    hosts = [node.partition(".")[0] for node in nodes]
    names = hosts if len(set(hosts)) == len(nodes) and not hosts[0].isdigit() else nodes
    labels = [
        (round((place + 0.5) * cell, 1), _shortened(names[place], _MAX_LETTERS))
        for place in range(0, len(nodes), math.ceil(_LINE / cell))
    ]
    bands, start = [], 0.0
    for group in heat_map.groups if heat_map.has_switches else ():
        length = len(group.nodes) * cell
        name = _shortened(group.label, int(length / _LETTER))
        bands.append((round(start, 1), round(start + length, 1), name))
        start += length
    margin = math.ceil(max(len(label) for _, label in labels) * _LETTER) + 6 + _BAND * bool(bands)
    return Frame(cell, round(cell * len(nodes), 1), margin, labels, bands)
