"""What a resumed run, or one on suspects, takes from the earlier run's settings.

A forgotten `-e` must not turn that run's failures into passes. First come the new extra
variables, then the earlier ones, then the inventory, and last what the earlier run was judged by.
"""

import ast
import json
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from typing import Any, TypedDict

from ...module_utils.contract.masking import URL_WITH_SECRET
from ...module_utils.errors import NixlopsError
from ..settings.variables import PREFIX, VARIABLES
from ..store.folder import RunFolder

# What is measured, where, and how it is judged. Nothing here changes a node, or is free-form
# text that could hold a secret which Settings does not hide.
_NAMES = (
    *("launcher", "engine", "suite", "pairs", "options", "env", "runtime", "test_timeout", "gpus"),
    *("nixlbench_path", "install_dir", "probe_python", "probe_version", "probe_wheel", "address"),
    *("port_range", "work_dir", "cache_dir", "checks", "cuda_version", "smi_timeout"),
    *("expected_gb_s", "expect_rdma", "baseline", "rails", "retests", "judge_block_size"),
    *("pass_percent", "slow_percent", "ceiling_percent", "drop_percent"),
    *("judge_fleet", "judge_speed", "image", "image_python", "registry", "nixl_version"),
    *("rails_at_once", "load", "oversubscription", "load_floor_percent", "switch", "nvlink"),
    *("kubeconfig", "kube_context", "namespace", "node_selector", "pod_profile", "gpu_resource"),
    *("rdma_resource", "pod_resources", "pull_secrets", "tolerations", "runtime_class"),
    *("slurm_login", "slurm_partition", "slurm_account", "slurm_nodes", "slurm_gpus"),
    *("slurm_time_limit", "slurm_exclusive", "slurm_python", "slurm_work_dir"),
    "suspects",
    *("kv_model", "kv_tokens", "kv_tp", "kv_decode_tp", "kv_dtype", "kv_page_tokens"),
    *("kv_in_flight", "kv_requests", "kv_prefill", "kv_decode", "kv_target_ms"),
    *("elastic_plans", "elastic_tests", "elastic_processes", "elastic_require_ep"),
)
INHERITED = [PREFIX + name for name in _NAMES]
_SWITCH = PREFIX + "switch"


class Inheritance(TypedDict):
    given: dict[str, Any]  # as extra variables
    fallback: dict[str, Any]  # for variables that are at their defaults
    by_node: dict[str, dict[str, Any]]  # where a node's fallback differs


def to_store(extra: Mapping[str, Any], unfit: Collection[str]) -> tuple[dict[str, Any], list[str]]:
    """The extra variables to keep, and the names of those whose values cannot be kept."""
    withheld = [n for n, value in extra.items() if n in unfit or URL_WITH_SECRET.search(str(value))]
    return {name: value for name, value in extra.items() if name not in withheld}, withheld


def _prefixed(values: Mapping[str, Any]) -> dict[str, Any]:
    return {PREFIX + name: value for name, value in values.items() if value is not None}


def of_run(earlier: RunFolder, is_set: Callable[[str], bool]) -> Inheritance:
    """`is_set` tells whether the user has given a variable for the new run."""
    info = earlier.info
    if lacking := [name for name in info.get("withheld", ()) if not is_set(name)]:
        raise NixlopsError(
            f"run {info['run_id']} was given {lacking[0]}, which is not stored, since it is a "
            "template or may hold a secret; give it again"
        )
    fabrics = {
        node: _prefixed({**inspection["fabric"], "rails": inspection["fabric"]["rails"] or "none"})
        for node, inspection in earlier.inspections(info["nodes"]).items()
    }
    # A node that the earlier run has not seen is not on the usual switch.
    switches = {node: own.pop(_SWITCH) for node, own in fabrics.items() if _SWITCH in own}
    counts = Counter(json.dumps(fabric) for fabric in fabrics.values())
    usual = json.loads(max(counts, key=counts.__getitem__, default="{}"))
    fallback = _prefixed(info.get("criteria", {})) | usual
    for name, shown in info["settings"].items():
        if name in ("nixlops_engine", "nixlops_runtime"):
            fallback[name] = shown
        elif name in ("nixlops_pairs", "nixlops_baseline"):
            fallback[name] = ast.literal_eval(shown)
    defaults = {name: VARIABLES[name] for name in usual}
    by_node = {node: defaults | fabric for node, fabric in fabrics.items() if fabric != usual}
    for node, switch in switches.items():
        by_node.setdefault(node, {})[_SWITCH] = switch
    return Inheritance(given=info.get("given", {}), fallback=fallback, by_node=by_node)
