"""The steps that get a node ready: inspect it, and install the probe."""

from typing import Any

from ...module_utils.contract.names import slug
from ...module_utils.contract.schedule import time_limit
from ...module_utils.errors import NixlopsError
from ...module_utils.facts.node import NodeFacts
from ...module_utils.probe.install import entry_name
from ..model.records import Inspection
from ..phases import checking
from ..plan import preflight
from ..plan.planner import probe_wheel
from ..store.files import write_json, write_text
from ..task.task import Step


def check_run_wide(step: Step) -> None:
    for name, value in step.run.info["settings"].items():
        if step.settings.run_wide[name] != value:
            raise NixlopsError(f"{name} differs from the first node's, but applies to a whole run")


def request(step: Step) -> dict[str, Any]:
    """What to inspect, on a host or in an image."""
    settings = step.settings
    paths = ("address", "install_dir", "nixlbench_path", "probe_python")
    return {
        **{name: settings.optional(name) for name in paths},
        "env": {
            name: value for name, value in settings.env.items() if value not in settings.secrets
        },
        "files": settings.named_files,
        "gpus": settings.gpus != 0,
        "smi_timeout": settings.smi_timeout,
        "work_dir": settings.required("work_dir"),
    }


def record(step: Step, facts: NodeFacts) -> None:
    settings, folder = step.settings, step.run.node_dir(step.node)
    for name, output in facts["system_info"].items():
        write_text(folder / f"{slug(name)}.txt", output)
    inspection = Inspection(
        facts=facts,
        address_is_set=bool(settings.optional("address")),
        names_nixlbench=bool(settings.optional("nixlbench_path")),
        probe_version=settings.required("probe_version"),
        expected=checking.expected(step),
        fabric=settings.fabric,
        environment={"env": settings.env, "install_dir": settings.optional("install_dir")},
    )
    write_json(folder / "inspection.json", inspection)
    for problem in preflight.node_problems(facts):
        step.run.add_problem(step.node, problem)


def inspect(step: Step) -> None:
    check_run_wide(step)
    cache_dir = step.settings.required("cache_dir")
    record(step, step.module("node_info", **request(step), cache_dir=cache_dir)["node"])


def record_container(step: Step, facts: NodeFacts, given_gpus: int) -> None:
    probe, seen = facts["probe"], len(facts["gpus"]["devices"])
    if not (probe["wheel"] or probe["error"]):  # nothing is installed into a container
        probe["error"] = (
            f"the image's {probe['python']} has no NIXL wheel; see nixlops_probe_python"
        )
    # Containers that share a kernel, as in kind, still have each its own limit on memory.
    facts["machine"] += f" {step.node}"
    record(step, facts)
    if seen < given_gpus:
        advice = "check nvidia-container-toolkit and, on Kubernetes, nixlops_runtime_class"
        message = f"its container sees {seen} of the {given_gpus} GPU(s) it was given; {advice}"
        step.run.add_problem(step.node, message)


def is_working(step: Step) -> bool:
    return not step.check_mode and step.run.state(step.node).get("working", False)


def install_probe(step: Step) -> None:
    elastic = step.run.info.get("elastic")
    if step.plan["engine"] != "probe" or (elastic and "drill" not in elastic["kinds"]):
        return
    inspection = step.run.inspection(step.node)
    facts, version = inspection["facts"], inspection["probe_version"]
    interpreter, wheel = facts["probe"], probe_wheel(facts)
    if interpreter["wheel"]:
        return
    path = facts["cached"].get(
        entry_name(interpreter["version"], wheel, version, facts["architecture"])
    )
    if path is None:
        path = step.module(
            "probe_install",
            cache_dir=step.settings.required("cache_dir"),
            pip_args=step.settings.pip_args,
            python=interpreter["python"],
            python_version=interpreter["version"],
            version=version,
            wheel=wheel,
        )["path"]
    step.run.update_state(step.node, {"probe_packages": path})


def address(step: Step) -> str:
    """Where peers reach this node: loopback if they all share it, so that nothing is exposed."""
    own = step.run.inspection(step.node)
    networks = (
        step.run.inspection(node["name"])["facts"]["network"] for node in step.plan["nodes"]
    )
    if not own["address_is_set"] and all(other == own["facts"]["network"] for other in networks):
        return "127.0.0.1"
    if own["facts"]["address"] is None:
        raise NixlopsError("found no address at which other nodes reach it; set nixlops_address")
    return own["facts"]["address"]


def workspace_path(step: Step, name: str) -> str:
    work_dir = step.run.inspection(step.node)["facts"]["work_dir"]
    return f"{work_dir}/nixlops-{step.run.info['token']}-{name}"


def patience(step: Step) -> int:
    """Seconds that Ansible may take to get round to all nodes, even with few forks."""
    return 300 + 3 * len(step.plan["nodes"])


def stage_seconds(step: Step) -> int:
    """Within which the workers are done with what they were last given."""
    return patience(step) + time_limit(step.run.stage or step.plan)
