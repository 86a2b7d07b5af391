"""Where their labels put a cluster's nodes in its network."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

from ..model.records import Position
from .manifests import Object, name_of

_Labels = Mapping[str, str]
_Levels = dict[int, str]  # to the switch there; 0 is the leaf
_DOMAINS = (
    "nvidia.com/gpu.clique",
    "accelerator.topograph.run/domain",
    "network.topology.nvidia.com/accelerator",
    "topology.k8s.aws/ultraserver-id",
)


def _numbered(prefix: str, labels: _Labels) -> _Levels:
    found = (re.fullmatch(re.escape(prefix) + "([0-9]{1,2})", key) for key in labels)
    return {int(key[1]): labels[key[0]] for key in found if key}


def _named(prefix: str, *upwards: str) -> Callable[[_Labels], _Levels]:
    keys = [prefix + name for name in upwards]
    return lambda labels: {level: labels[key] for level, key in enumerate(keys) if key in labels}


def _aws(labels: _Labels) -> _Levels:
    """It counts from the top, and instance types differ in their number of layers."""
    layers = _numbered("topology.k8s.aws/network-node-layer-", labels)
    return {max(3, *layers) - layer: name for layer, name in layers.items()}


# GKE's `host` is the machine under a virtual one, and no switch.
_FAMILIES: dict[str, Callable[[_Labels], _Levels]] = {
    "fabric.topograph.run": lambda labels: _numbered("fabric.topograph.run/tier-", labels),
    "network.topology.nvidia.com": _named("network.topology.nvidia.com/", "leaf", "spine", "core"),
    "topology.k8s.aws": _aws,
    "cloud.google.com": _named("cloud.google.com/gce-topology-", "subblock", "block"),
    "topology.gke.io": _named("topology.gke.io/", "rack", "cluster"),
}


def _completed(found: Mapping[str, _Levels]) -> dict[str, _Levels]:
    """A node that lacks an upper label is still on its leaf, if only one leaf can be meant."""
    by_leaf: dict[str | None, list[_Levels]] = defaultdict(list)
    for own in found.values():
        if own not in by_leaf[own.get(0)]:
            by_leaf[own.get(0)].append(own)

    def whole(own: _Levels) -> _Levels:
        fuller = [other for other in by_leaf[own[0]] if own.items() <= other.items()]
        fullest = max(fuller, key=len)
        return fullest if all(other.items() <= fullest.items() for other in fuller) else own

    return {node: whole(own) if 0 in own else own for node, own in found.items()}


def _position(told: Sequence[tuple[str, _Levels]], labels: _Labels) -> Position | None:
    domain = next((labels[key] for key in _DOMAINS if key in labels), None)
    with_leaf = [(family, levels) for family, levels in told if 0 in levels]
    family, levels = next(iter(with_leaf or told), ("", {}))
    if not (levels or domain):
        return None
    above = [levels[level] for level in sorted(levels, reverse=True) if level]
    found = Position(source=family, above=above, leaves=[levels[0]] if 0 in levels else [])
    if domain:
        found["domain"] = domain
    return found


def positions(nodes: Sequence[Object]) -> dict[str, Position]:
    labels = {
        name_of(node): {k: v for k, v in (node["metadata"].get("labels") or {}).items() if v}
        for node in nodes
    }
    families = {
        family: _completed({node: levels for node in labels if (levels := read(labels[node]))})
        for family, read in _FAMILIES.items()
    }
    # The family that knows most leaves comes first, or two would split a leaf between them.
    ranked = sorted(families, key=lambda f: -sum(0 in own for own in families[f].values()))
    found = {
        node: _position([(f, families[f][node]) for f in ranked if node in families[f]], own)
        for node, own in labels.items()
    }
    return {node: position for node, position in found.items() if position}
