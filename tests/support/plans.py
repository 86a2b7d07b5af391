"""Settings, facts and plans, built without Ansible."""

from ansible_collections.nixlops.bench.plugins.plugin_utils.launchers.registry import TRAITS
from ansible_collections.nixlops.bench.plugins.plugin_utils.plan.planner import make_plan
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.flags import FLAGS
from ansible_collections.nixlops.bench.plugins.plugin_utils.settings.groups import Settings
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder
from ansible_collections.nixlops.bench.plugins.plugin_utils.workers import inspection

OLD, CURRENT = (0, 6, 0), (1, 4, 0)
H100 = {"uuid": "GPU-1", "name": "H100", "memory_bytes": 80 << 30, "driver": "580.65"}


def settings(**given):
    """Checked as far as every run's are."""
    parsed = Settings({f"nixlops_{name}": value for name, value in given.items()}, TRAITS)
    parsed.check(*inspection.OF_NODE)
    return parsed


def fabric(**given):
    return inspection.fabric(settings(**given).links)


def new_run(folder, run_id, nodes=""):
    request = {"inventory": list(nodes), "nodes": list(nodes), "settings": {}, "launcher": "host"}
    return RunFolder.create(folder, run_id, **request)


def node(name, release=None, gpus=0, **changes):
    """The inspection of a healthy node, which has nixlbench if a release is given."""
    flags = {flag: "" for flag in FLAGS if release and FLAGS[flag].since <= release}
    if release and release >= (0, 8, 0):
        flags["posix_api_type"] = "[AIO, URING, POSIXAIO]"
    facts = {
        "architecture": "x86_64",
        "python": "/usr/bin/python3",
        "python_version": [3, 11, 2],
        "machine": name,
        "network": name,
        "memory_bytes": 64 << 30,
        "work_dir": "/tmp",
        "work_dir_writable": True,
        "stack": {"free_bytes": {}, "ports": [], "interfaces": {}, "gpu_details": []},
        "gpus": {"devices": [H100] * gpus, "error": None},
        "nixlbench": {
            "path": "/bin/nixlbench" if release else None,
            "error": None if release else "nixlbench is not on PATH",
            "sha256": "0" * 64,
            "flags": flags,
        },
        "probe": {"python": "/usr/bin/python3", "version": [3, 11], "wheel": None, "error": None},
    }
    return {
        "facts": facts | changes,
        "names_nixlbench": False,
        "probe_version": "1.5.1",
        "expected": {"gpus": None, "cuda": None, "levels": {}, "repairs": []},
        "fabric": {"expected_gb_s": None, "expect_rdma": None, "rails": None},
        "environment": {"env": {}, "install_dir": None},
    }


def plan_for(nodes, excluded=None, **given):
    run = {"run_id": "test", "inventory": list(nodes)}
    left_out = {} if excluded is None else excluded
    own = settings(**given)
    return make_plan(own, run, nodes, left_out.__setitem__, own.tests.pairs)


def pair_plan(release=CURRENT, gpus=0, **given):
    return plan_for({name: node(name, release, gpus) for name in "ab"}, **given)


def switches_of(plan):
    return {node["name"]: node["switches"] for node in plan["nodes"] if "switches" in node}


def seats_of(plan):
    """Of nodes whose names differ in their last character."""
    return "".join(name[-1] for name in plan["seats"])
