"""Have a node inspected, on its host or in its container, and keep what was found."""

from dataclasses import asdict
from typing import Any, cast

from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ...module_utils.facts.node import NodeFacts
from ..model.node import Expected
from ..model.records import Fabric, Inspection
from ..plan import preflight
from ..settings.criteria import Links
from ..store.files import write_json, write_text
from ..task.task import Task

OF_NODE = ("host", "engine", "network", "preflight", "links", "run_wide")


def check_settings(task: Task) -> None:
    task.settings.check(*OF_NODE)
    for name, value in task.run.info["settings"].items():
        if task.settings.run_wide[name] != value:
            raise NixlopsError(f"{name} differs from the first node's, but applies to a whole run")


def expected(task: Task) -> Expected:
    wanted = task.settings.preflight
    is_repaired = task.comes_to("nixlops_toolkit", "toolkit") and task.settings.toolkit.manage
    return Expected(
        gpus=wanted.gpus,
        cuda=wanted.cuda_version,
        levels=dict(wanted.levels),
        repairs=["toolkit", "cdi-spec"] if is_repaired else [],
    )


def fabric(links: Links) -> Fabric:
    stored = asdict(links)
    if links.switch is None:
        del stored["switch"]
    return cast(Fabric, stored)


def request(task: Task) -> dict[str, Any]:
    """What to inspect."""
    settings, tests = task.settings, task.settings.tests
    return {
        "address": settings.network.address,
        "install_dir": settings.engine.install_dir,
        "nixlbench_path": settings.engine.nixlbench_path,
        "probe_python": settings.engine.probe_python,
        "env": {name: value for name, value in tests.env.items() if value not in tests.secrets},
        "files": tests.named_files,
        "gpus": settings.preflight.gpus != 0,
        "smi_timeout": settings.preflight.smi_timeout,
        "work_dir": settings.host.work_dir,
    }


def record(task: Task, facts: NodeFacts) -> None:
    settings, folder = task.settings, task.run.node_dir(task.node)
    for name, output in facts["system_info"].items():
        write_text(folder / f"{slug(name)}.txt", output)
    inspection = Inspection(
        facts=facts,
        address_is_set=bool(settings.network.address),
        names_nixlbench=bool(settings.engine.nixlbench_path),
        probe_version=settings.engine.probe_version,
        expected=expected(task),
        fabric=fabric(settings.links),
        environment={"env": settings.tests.env, "install_dir": settings.engine.install_dir},
    )
    write_json(folder / "inspection.json", inspection)
    for problem in preflight.node_problems(facts):
        task.run.add_problem(task.node, problem)


def record_container(task: Task, facts: NodeFacts, given_gpus: int) -> None:
    probe, seen = facts["probe"], len(facts["gpus"]["devices"])
    if not (probe["wheel"] or probe["error"]):  # nothing is installed into a container
        probe["error"] = (
            f"the image's {probe['python']} has no NIXL wheel; see nixlops_probe_python"
        )
    # Containers that share a kernel, as in kind, still have each its own limit on memory.
    facts["machine"] += f" {task.node}"
    record(task, facts)
    if seen < given_gpus:
        advice = "check nvidia-container-toolkit and, on Kubernetes, nixlops_runtime_class"
        message = f"its container sees {seen} of the {given_gpus} GPU(s) it was given; {advice}"
        task.run.add_problem(task.node, message)
