"""`nixlops_rails`, as users write it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils.errors import NixlopsError
from ..model.ports import allows_rdma
from . import values
from .suites import Entry

Wanted = str | list[dict[str, Any]] | None
AUTO = "auto"  # all rails, where nodes have RDMA ports
_WORDS = {"none": None, "false": None, "no": None, "": None, AUTO: AUTO}
_WORDS_FOR_ALL = ("all", "true", "yes")
_MAX_RAILS = 64


def _listed(name: str, item: Any) -> dict[str, Any]:
    given = item if isinstance(item, Mapping) else {"nic": item}
    rail = {values.choice(f"a key in {name}", key, ("gpu", "nic")): given[key] for key in given}
    if "gpu" in rail:
        rail["gpu"] = values.count(f"{name}: gpu", rail["gpu"], 0, _MAX_RAILS)
    if "nic" in rail:
        rail["nic"] = values.text(f"{name}: nic", rail["nic"]).strip()
    if not rail or not re.fullmatch(r"[\w.:@-]+", rail.get("nic", "any")):
        raise NixlopsError(f"{name} lists {item!r}; use a NIC, or as in {{gpu: 0, nic: mlx5_0}}")
    return rail


def read_rails(name: str, written: Any) -> Wanted:
    given = values.structure(name, written)
    if not isinstance(given, list | Mapping):
        word = str(given).strip().lower()
        if word in _WORDS or word in _WORDS_FOR_ALL:
            return _WORDS.get(word, "all")
        given = values.words(name, given)
    rails = [_listed(name, item) for item in (given if isinstance(given, list) else [given])]
    if len(rails) > _MAX_RAILS:
        raise NixlopsError(f"{name} lists {len(rails)} rails; the limit is {_MAX_RAILS}")
    return rails or None


def _names_devices(entry: Entry) -> bool:
    if "kv" in entry.options:  # each of its ranks gets a rail
        return False
    counts = (entry.options.get(f"num_{role}_dev", 1) for role in ("initiator", "target"))
    return bool(max(counts) > 1 or entry.options.get("device_list", "all") != "all")


def _has_own_path(entry: Entry) -> bool:
    """`enable_vmm` is how a test asks for NVLink between nodes."""
    steers = entry.env.keys() & {"CUDA_VISIBLE_DEVICES", "UCX_NET_DEVICES"}
    return bool(steers or entry.options.get("enable_vmm") or not allows_rdma(entry.env, ()))


def for_suite(wanted: Wanted, entries: Sequence[Entry]) -> Wanted:
    """A suite that names its own devices has no rails."""
    if wanted == AUTO:
        return None if any(_names_devices(e) or _has_own_path(e) for e in entries) else AUTO
    if not (wanted and any(map(_names_devices, entries))):
        return wanted
    raise NixlopsError(
        "nixlops_rails pins each test to one GPU and one NIC, "
        "so no test can set device_list, num_initiator_dev or num_target_dev"
    )
