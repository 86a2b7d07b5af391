"""Tell a cluster's fabric from what its nodes offer, and which resources give a pod its NICs."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import fnmatchcase

from ..model.checks import Check
from ..model.text import listed
from ..settings.pods import Pods
from ..settings.profiles import GKE_NETWORKS, PROFILES, TCP
from .checks import offers
from .manifests import Object, name_of

_PATTERNS = [pattern for profile in PROFILES.values() for pattern in profile.rdma_resources]
# Sites name their resources themselves, and a name such as rdma/shared_device_a tells nothing.
_TELLING = {
    "efa": re.compile(r"/efa$"),
    "roce": re.compile(r"roce|^networking\.gke\.io"),
    "infiniband": re.compile(r"(?<![a-z])(ib|infiniband)(?![a-z])|/mlnxnics$"),
}
_RDMA_RESOURCE = re.compile(
    r"rdma|infiniband|mlnx|mlx|mellanox|hostdev|[/_-](roce|ib|efa)(\b|[_\d])"
)
# Of Node Feature Discovery, which gives a PCI device's class or vendor, and of EKS.
_RDMA_LABEL = re.compile(r"[/-]rdma\.capable$|/pci-\w*(15b3|0207)\w*\.|/efa\.present$")
_INFINIBAND_LABEL = re.compile(r"/pci-0207")


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def _told_by(name: str) -> str | None:
    return next((profile for profile, sign in _TELLING.items() if sign.search(name)), None)


def _offered(nodes: Sequence[Object], patterns: Sequence[str]) -> Counter[str]:
    """How many nodes offer each."""
    names = ((node, name) for node in nodes for name in sorted(node["status"]["allocatable"]))
    return Counter(name for node, name in names if _matches(name, patterns) and offers(node, name))


def _labels(node: Object, sign: re.Pattern[str]) -> list[str]:
    labels = node["metadata"].get("labels", {})
    return [name for name, value in labels.items() if value == "true" and sign.search(name)]


def _signs(nodes: Sequence[Object]) -> Iterator[str]:
    for node in nodes:
        resources = filter(_RDMA_RESOURCE.search, node["status"].get("capacity", {}))
        for sign in (*resources, *_labels(node, _RDMA_LABEL)):
            yield f"{name_of(node)} has {sign}"


def _question(message: str, fix: str) -> Check:
    fix += ", or to tcp to leave the fabric untested"
    return Check("fabric", "fail", f"cannot tell the pods' profile: {message}", fix)


def _without_offers(nodes: Sequence[Object]) -> str | Check:
    sign = next(_signs(nodes), None)
    if sign is None:
        return TCP
    return _question(
        f"{sign}, but no node offers an RDMA resource that is known",
        "install or repair the NICs' device plugin; or name its resource in nixlops_rdma_resource "
        "and set nixlops_pod_profile to infiniband or roce",
    )


def choose(nodes: Sequence[Object], options: Pods, accepts_tcp: bool) -> str | Check:
    """The profile, or what the user must settle. `accepts_tcp` is for nodes that offer nothing."""
    offered = _offered(nodes, [options.rdma_resource] if options.rdma_resource else _PATTERNS)
    names = [options.rdma_resource] if options.rdma_resource else list(offered)
    if not names:
        return TCP if accepts_tcp else _without_offers(nodes)
    told = set(filter(None, map(_told_by, names)))
    if not told and nodes and all(_labels(node, _INFINIBAND_LABEL) for node in nodes):
        told = {"infiniband"}
    if len(told) != 1:
        fabrics = " or ".join(sorted(told) or ("infiniband", "roce"))
        message = f"{listed(names)} may stand for {fabrics}"
        return _question(message, f"set nixlops_pod_profile to {fabrics}")
    [profile], most = told, max(offered, key=offered.__getitem__, default=None)
    if most and 2 * offered[most] <= len(nodes):
        lacking = listed(name_of(node) for node in nodes if not offers(node, most))
        return _question(
            f"{most} is offered by {offered[most]} of {len(nodes)} nodes, and not by {lacking}",
            "choose nodes of one kind with nixlops_node_selector; "
            f"or set nixlops_pod_profile to {profile}",
        )
    if _offered(nodes, [GKE_NETWORKS]) and not options.names_network:
        return _question(
            "GKE gives a pod only the RDMA networks that it names",
            "add the annotation networking.gke.io/interfaces in nixlops_pod_metadata; "
            "or set nixlops_pod_profile to roce",
        )
    return profile


def rdma_resources(nodes: Sequence[Object], options: Pods) -> list[str]:
    """The one that a pod always claims, and then those of most nodes' further rails."""
    patterns = options.profile.rdma_resources
    if options.rdma_resource or not patterns:
        return [options.rdma_resource] if options.rdma_resource else []
    offered, own = _offered(nodes, patterns), _told_by(patterns[0])
    names = [name for name, _ in offered.most_common()]
    names = [name for name in names if _told_by(name) in (own, None)] or names
    common = [name for name in names if 2 * offered[name] > len(nodes)]
    first = next((n for p in patterns for n in common or names if fnmatchcase(n, p)), patterns[0])
    # Under another prefix, another plugin offers the same NICs.
    prefix = first.partition("/")[0] + "/"
    return [first, *sorted(name for name in common if name != first and name.startswith(prefix))]


def unused(nodes: Sequence[Object], resources: Mapping[str, str]) -> Iterator[Check]:
    offered = _offered(nodes, _PATTERNS)
    if offered and not any(_matches(name, _PATTERNS) for name in resources):
        message = f"the nodes offer {listed(offered)}, but the pods would use TCP"
        yield Check("fabric", "warn", message, "set nixlops_pod_profile")
