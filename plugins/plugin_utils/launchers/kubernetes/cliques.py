"""Settle which pods need a ComputeDomain. That is before any pod can read its own clique."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import TypedDict, cast

from ....module_utils.errors import NixlopsError
from ....module_utils.facts.stack import Stack
from ...kube import compute_domain
from ...kube.manifests import Object, name_of
from ...kube.patience import ApiError
from ...model.checks import Check, with_levels
from ...model.nvlink import shared
from ...plan import nvlink
from ...store.files import read_json, write_json
from .session import Session

_FILE = "cliques.json"
_CHECK = "compute-domain"


class Cliques(TypedDict):
    labels: dict[str, str]  # of the nodes that share theirs with another
    claimants: list[str]  # the nodes whose pods claim a channel of the run's ComputeDomain


def _lack(session: Session, cause: str, fix: str) -> Check:
    if session.task.settings.nvlink:
        return Check(_CHECK, "fail", f"nixlops_nvlink is true, but {cause}", fix)
    message = f"NVLink between nodes is not tested, unless the pods get a channel anyway: {cause}"
    return Check(_CHECK, "warn", message, f"{fix}; or set nixlops_nvlink=false")


def _check(session: Session, claimants: Sequence[str]) -> Check:
    if len(claimants) < 2:
        cause = f"no two nodes share an NVLink clique by their label {compute_domain.CLIQUE_LABEL}"
        return _lack(session, cause, "choose nodes of one GB200 rack, on which GFD sets that label")
    try:
        found = compute_domain.obstacle(session.api)
    except ApiError as error:
        found = f"cannot ask for a ComputeDomain: {error}", "run again once the API answers"
    if found:
        return _lack(session, *found)
    return Check(_CHECK, "pass", f"the pods of {len(claimants)} nodes get an IMEX channel")


def settle(session: Session, chosen: Sequence[Object]) -> list[Check]:
    """`chosen` is empty if the nodes cannot be read. Then only the user's word counts."""
    settings = session.task.settings
    labels = shared({name_of(node): compute_domain.clique_of(node) for node in chosen})
    is_wanted = bool(labels) if settings.nvlink is None else settings.nvlink
    if not is_wanted or settings.is_elastic or not session.state["server"]:
        return []
    found, claimants = [], list(labels if chosen else session.state["nodes"])
    if cause := nvlink.obstacle(settings):
        found = [_lack(session, cause, "")] if settings.nvlink else []
    elif not session.options.names_compute_domain:
        found = [_check(session, claimants)]
    is_provided = found and found[0].level == "pass"
    record = Cliques(labels=labels, claimants=claimants if is_provided else [])
    write_json(session.run.path / _FILE, record)
    return found


def settled(session: Session) -> Cliques:
    return cast(Cliques, read_json(session.run.path / _FILE, {"labels": {}, "claimants": []}))


def do_without(session: Session, cause: str) -> None:
    """For a ComputeDomain that has failed after preflight. Raises if the run needs it."""
    lack = _lack(session, cause, compute_domain.DRIVER_FIX)
    [check] = with_levels([lack], session.task.settings.preflight.levels)
    if check.level == "fail":
        raise NixlopsError(check.text)
    others = [stored for stored in session.state["checks"] if stored["id"] != _CHECK]
    session.state["checks"] = [*others, asdict(check)]
    write_json(session.run.cluster_file, session.state)
    session.task.warn(check.text)


def complete(stack: Stack, label: str | None) -> None:
    """The label stands in where nvidia-smi names no clique. It may be older than that."""
    if not any(gpu.get("clique") for gpu in stack["gpu_details"]):
        stack["clique"] = label
