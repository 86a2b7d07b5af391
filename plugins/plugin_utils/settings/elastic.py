"""The `nixlops_elastic_*` variables, checked. A run stores them as they are returned here."""

import re
from typing import Any

from ...module_utils.contract.masking import URL_WITH_SECRET
from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ..model.records import ElasticRequest
from . import plan_file, values
from .groups import Variables

KINDS = ("drill", "nvlink", "rdma")
_SET_BY_US = ("plan", "num-processes", "disable-ll-nvlink", "nvlink-backend", "tcp-server")


def runs_ep(request: ElasticRequest | None) -> bool:
    return request is not None and request["kinds"] != ["drill"]


def _plans(variables: Variables, processes: int) -> dict[str, list[list[int]]]:
    name, written = variables.raw("elastic_plans")
    given = values.structure(name, written)
    entries = given if isinstance(given, list) else values.text(name, given).split(",")
    if not entries or any(isinstance(entry, list) for entry in entries):
        raise NixlopsError(f"{name} takes plan files, or {' and '.join(plan_file.SHIPPED)}")
    plans: dict[str, list[list[int]]] = {}
    for entry in entries:
        stem, phases = plan_file.load(values.text(name, entry).strip(), processes)
        if plans.setdefault(slug(stem), phases) != phases:
            raise NixlopsError(f"{name} has two plans named {stem}")
    return plans


def _flags(name: str, written: Any) -> dict[str, Any]:
    flags: dict[str, Any] = {}
    for key, value in values.mapping(name, written).items():
        flag = key.strip().lstrip("-").replace("_", "-")
        if not re.fullmatch(r"[a-z][a-z-]*", flag):
            raise NixlopsError(f"{name}: {key!r} is not the name of a flag")
        if flag in _SET_BY_US or flag.startswith("validate-"):
            raise NixlopsError(f"{name} holds {key}, which nixlops must set itself")
        text = values.text(f"{name}: {key}", value)
        if URL_WITH_SECRET.search(text):
            raise NixlopsError(f"{name}: {key} holds a login, which the run folder would show")
        flags[flag] = {"true": True, "false": False}.get(text.lower(), text)
    return flags


def read(variables: Variables) -> ElasticRequest:
    processes = values.count(*variables.raw("elastic_processes"), 1, 2 * plan_file.MAX_RANKS)
    name, written = variables.raw("elastic_tests")
    kinds = {values.choice(name, word, KINDS) for word in values.words(name, written)}
    requires_ep = values.boolean(*variables.raw("elastic_require_ep"))
    if not kinds:
        raise NixlopsError(f"{name} is empty; use any of {', '.join(KINDS)}")
    if requires_ep and kinds == {"drill"}:
        raise NixlopsError(f"nixlops_elastic_require_ep is set, but {name} holds only the drill")
    timeout = values.seconds(*variables.raw("elastic_timeout"))
    return ElasticRequest(
        plans=_plans(variables, processes),
        kinds=[kind for kind in KINDS if kind in kinds],
        processes=processes,
        requires_ep=requires_ep,
        script=variables.required("elastic_script"),
        options=_flags(*variables.raw("elastic_options")),
        timeout=values.count("nixlops_elastic_timeout", timeout, 1, 10**6),
    )
