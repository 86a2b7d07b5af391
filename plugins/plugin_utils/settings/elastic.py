"""The `nixlops_elastic_*` variables."""

import re
from dataclasses import dataclass
from typing import Any

from ...module_utils.contract.masking import URL_WITH_SECRET
from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ..model.records import ElasticRequest
from . import plan_file, values
from .variables import Group, variable

KINDS = ("drill", "nvlink", "rdma")
_SET_BY_US = ("plan", "num-processes", "disable-ll-nvlink", "nvlink-backend", "tcp-server")


def runs_ep(request: ElasticRequest | None) -> bool:
    return request is not None and request["kinds"] != ["drill"]


def _plan_names(name: str, written: Any) -> list[str]:
    given = values.structure(name, written)
    entries = given if isinstance(given, list) else values.text(name, given).split(",")
    if not entries or any(isinstance(entry, list) for entry in entries):
        raise NixlopsError(f"{name} takes plan files, or {' and '.join(plan_file.SHIPPED)}")
    return [values.text(name, entry).strip() for entry in entries]


def _kinds(name: str, written: Any) -> list[str]:
    kinds = {values.choice(name, word, KINDS) for word in values.words(name, written)}
    if not kinds:
        raise NixlopsError(f"{name} is empty; use any of {', '.join(KINDS)}")
    return [kind for kind in KINDS if kind in kinds]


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


@dataclass(frozen=True)
class Elastic(Group):
    infix = "elastic_"

    plans: list[str] = variable(_plan_names)
    tests: list[str] = variable(_kinds)
    processes: int = variable(values.count, 1, 2 * plan_file.MAX_RANKS)
    require_ep: bool = variable(values.boolean)
    script: str = variable(values.required)
    options: dict[str, Any] = variable(_flags)
    timeout: int = variable(values.duration, 1)

    def request(self) -> ElasticRequest:
        """As a run stores it, with the plans' files read."""
        if self.require_ep and self.tests == ["drill"]:
            raise NixlopsError(
                "nixlops_elastic_require_ep is set, but nixlops_elastic_tests holds only the drill"
            )
        plans: dict[str, list[list[int]]] = {}
        for stem, phases in (plan_file.load(name, self.processes) for name in self.plans):
            if plans.setdefault(slug(stem), phases) != phases:
                raise NixlopsError(f"nixlops_elastic_plans has two plans named {stem}")
        return ElasticRequest(
            plans=plans,
            kinds=self.tests,
            processes=self.processes,
            requires_ep=self.require_ep,
            script=self.script,
            options=self.options,
            timeout=self.timeout,
        )
