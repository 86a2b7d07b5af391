"""NIXL's wheel, on a node whose Python lacks it."""

from ...module_utils.contract.schedule import Plan
from ...module_utils.probe.install import entry_name
from ..model.records import Inspection
from ..plan.planner import probe_wheel
from ..task.task import Task
from . import assignment


def is_used(task: Task, plan: Plan | None = None) -> bool:
    elastic = task.run.info.get("elastic")
    engine = (plan or task.plan)["engine"]
    return engine == "probe" and (not elastic or "drill" in elastic["kinds"])


def _cached(node: Inspection) -> str | None:
    facts = node["facts"]
    python, wheel = facts["probe"]["version"], probe_wheel(facts)
    return facts["cached"].get(
        entry_name(python, wheel, node["probe_version"], facts["architecture"])
    )


def is_missing(node: Inspection) -> bool:
    return not (node["facts"]["probe"]["wheel"] or _cached(node))


def install(task: Task) -> None:
    node = task.run.inspection(task.node)
    if is_missing(node) and is_used(task, assignment.of(task)["plan"]):
        installed = task.module(
            "probe_install",
            cache_dir=task.settings.host.cache_dir,
            pip_args=task.settings.engine.probe_pip_args,
            python=node["facts"]["probe"]["python"],
            python_version=node["facts"]["probe"]["version"],
            version=node["probe_version"],
            wheel=probe_wheel(node["facts"]),
        )
        task.run.update_state(task.node, {"probe_packages": installed["path"]})


def packages(task: Task, plan: Plan) -> str | None:
    """The folder that holds the wheel, unless none is needed."""
    node = task.run.inspection(task.node)
    if not is_used(task, plan) or node["facts"]["probe"]["wheel"]:
        return None
    return task.run.state(task.node).get("probe_packages") or _cached(node)
