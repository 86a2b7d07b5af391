"""Which worker of a kind cluster gets which GPU. All of it is checked before anything is made."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import yaml

from ....module_utils.errors import NixlopsError
from ....module_utils.kind import config, devices
from ....module_utils.kind.devices import HostGpu
from ....module_utils.kind.nodes import Summary
from ...settings import values

Layout = str | list[list[str]]  # a rule, or each worker's requests
RULES = ("none", "all", "each", "even")
_GO_TEMPLATE = re.compile(r"\{\{-?\s*(range |if |end\b|\$|\.[A-Za-z])")


def _request(word: str) -> str:
    """The toolkit knows a device only in the spelling of nvidia-smi."""
    if word.isascii() and word.isdecimal():
        return str(int(word))
    prefix, dash, rest = word.partition("-")
    return f"{prefix.upper()}-{rest.lower()}" if dash else word.lower()


def _worker(where: str, written: Any) -> list[str]:
    if isinstance(written, Mapping):  # as nvkind's values have it
        if unknown := sorted(map(str, written.keys() - {"devices"})):
            raise NixlopsError(f"{where} has {unknown[0]!r}; it takes only `devices`")
        written = written.get("devices")
    requests = list(map(_request, values.words(where, written)))
    for request in requests:
        if not re.fullmatch(r"[\w:-]+", request, re.ASCII):
            raise NixlopsError(f"{where} has {request!r}, which is no index or UUID")
    return [] if requests == ["none"] else requests


def read(name: str, written: Any) -> Layout:
    layout = values.structure(name, "none" if written is None else written)
    if isinstance(layout, Mapping) and layout.keys() == {"workers"}:
        layout = layout["workers"]
    if isinstance(layout, list) and layout:
        return [_worker(f"worker {n} of {name}", item) for n, item in enumerate(layout, start=1)]
    rule = str(layout).strip().lower()
    if rule not in RULES:
        raise NixlopsError(
            f"{name} is {written!r}; use one of {', '.join(RULES)}, "
            "or list the GPUs of each worker, as in [[0, 1], [2]]"
        )
    return rule


def to_config(layout: Layout, workers: int, gpus: Sequence[HostGpu]) -> dict[str, Any]:
    if not gpus:
        raise NixlopsError("nixlops_kind_gpus is set, but this machine has no NVIDIA GPU")
    indexes = [str(gpu["index"]) for gpu in gpus]
    if isinstance(layout, list):
        return config.with_workers(layout)
    if layout == "all":
        return config.with_workers([[devices.ALL]])
    workers = len(gpus) if layout == "each" else workers
    if not 0 < workers <= len(gpus):
        raise NixlopsError(
            f"{len(gpus)} GPU(s) cannot be split over {workers} workers; see nixlops_kind_workers"
        )
    share = len(gpus) // workers
    return config.with_workers([indexes[n * share : (n + 1) * share] for n in range(workers)])


def check_template(text: str) -> None:
    if _GO_TEMPLATE.search(text):
        raise NixlopsError("it is a Go template; docs/kind.md shows the same in Jinja")


def _is_list_of_mappings(value: Any) -> bool:
    return value is None or (isinstance(value, list) and all(isinstance(x, dict) for x in value))


def read_config(text: str) -> dict[str, Any]:
    """Only as far as it is read here; kind checks the rest."""
    try:
        documents = [document for document in yaml.safe_load_all(text) if document is not None]
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        raise NixlopsError(f"line {line} of its result: {error.problem}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise NixlopsError("it is not valid YAML") from error
    document = documents[0] if len(documents) == 1 else None
    if not isinstance(document, dict) or document.get("kind") != "Cluster":
        raise NixlopsError("it must be one document with `kind: Cluster`")
    if not _is_list_of_mappings(document.get("nodes")):
        raise NixlopsError("nodes must be a list of mappings")
    if not all(_is_list_of_mappings(n.get("extraMounts")) for n in document.get("nodes") or []):
        raise NixlopsError("extraMounts must be a list of mappings")
    if not isinstance(document.get("containerdConfigPatches") or [], list):
        raise NixlopsError("containerdConfigPatches must be a list")
    return document


def mounts_by_node(cluster: str, document: Mapping[str, Any]) -> dict[str, list[str]]:
    """Under the names that kind will give the nodes."""
    roles: list[str] = []
    mounts = {}
    for entry in document.get("nodes") or []:
        roles.append(role := entry.get("role") or "control-plane")
        number = roles.count(role)
        mounts[f"{cluster}-{role}{number if number > 1 else ''}"] = config.destinations(entry)
    return mounts


def owners(mounts: Mapping[str, Sequence[str]], gpus: Sequence[HostGpu]) -> dict[int, str]:
    """The node of each GPU that is given out. Raises with every mistake."""
    holders: dict[int, list[str]] = {}
    mistakes = []
    for node, paths in mounts.items():
        for request in devices.requests(paths):
            try:
                for gpu in devices.resolve(request, gpus):
                    holders.setdefault(gpu["index"], []).append(node)
            except NixlopsError as error:
                mistakes.append(f"{node}: {error}")
    for index, nodes in sorted(holders.items()):
        if len(nodes) > 1:
            mistakes.append(f"GPU {index} is given to {' and again to '.join(nodes)}")
    for node, paths in mounts.items() if holders else ():
        if devices.shares_dev(paths):
            mistakes.append(f"{node} mounts /dev, where GPUs cannot be hidden without harm")
    if mistakes:
        raise NixlopsError(f"nothing was created: {'; '.join(mistakes)}")
    return {index: nodes[0] for index, nodes in holders.items()}


def remarks(
    given_out: Mapping[int, str], gpus: Sequence[HostGpu], others: Sequence[Summary]
) -> Iterator[str]:
    left = [str(gpu["index"]) for gpu in gpus if gpu["index"] not in given_out]
    if left:
        yield f"GPU {', '.join(left)} of this machine is left over, and goes to no node."
    for other in others:
        held = {request for requests in other["devices"].values() for request in requests}
        shared = [
            str(gpu["index"])
            for gpu in gpus
            if gpu["index"] in given_out and held & devices.names_of(gpu)
        ]
        if shared:
            yield f"The kind cluster {other['name']} has GPU {', '.join(shared)} too."
