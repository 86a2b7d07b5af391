"""A user's own etcd, in which a run touches only its own keys."""

from __future__ import annotations

from typing import Any, cast

from ..contract.layout import Access
from ..contract.names import group_prefix, nixlbench_keys, signal_prefix
from .client import Etcd


def reconcile(params: dict[str, Any], check_mode: bool) -> dict[str, Any]:
    etcd = Etcd(cast(Access, params))
    prefixes = (signal_prefix(params["run"]), nixlbench_keys(group_prefix(params["run"])))
    in_use = [prefix for prefix in prefixes if etcd.read(prefix)[0]]
    to_delete = in_use if params["state"] == "clean" else []
    if not check_mode:
        for prefix in to_delete:
            etcd.delete(prefix)
    return {"changed": bool(to_delete)}
