"""The steps that get a node ready: inspect it, and install the probe."""

from ...module_utils.errors import NixlopsError
from ...module_utils.node.facts import NodeFacts
from ..plan import preflight
from ..plan.planner import probe_wheel
from ..run_folder import Inspection, write_json, write_text
from .context import Step


def inspect(step: Step) -> None:
    settings, run = step.settings, step.run
    for name, value in run.info["settings"].items():
        if settings.run_wide[name] != value:
            raise NixlopsError(f"{name} differs from the first node's, but applies to a whole run")
    facts: NodeFacts = step.module(
        "node_info",
        address=settings.optional("address"),
        env={name: value for name, value in settings.env.items() if value not in settings.secrets},
        gpus=settings.gpus != 0,
        install_dir=settings.optional("install_dir"),
        nixlbench_path=settings.optional("nixlbench_path"),
        probe_python=settings.optional("probe_python"),
        work_dir=settings.required("work_dir"),
    )["node"]
    folder = run.node_dir(step.node)
    for name, output in facts["system_info"].items():
        write_text(folder / f"{name}.txt", output)
    inspection = Inspection(
        facts=facts,
        address_is_set=bool(settings.optional("address")),
        names_nixlbench=bool(settings.optional("nixlbench_path")),
        probe_version=settings.required("probe_version"),
    )
    write_json(folder / "inspection.json", inspection)
    for problem in preflight.node_problems(facts, settings.gpus):
        run.add_problem(step.node, *problem)


def takes_part(step: Step) -> bool:
    return not step.check_mode and not step.run.problems(step.node)


def install_probe(step: Step) -> None:
    if not takes_part(step) or step.plan["engine"] != "probe":
        return
    inspection = step.run.inspection(step.node)
    interpreter = inspection["facts"]["probe"]
    if interpreter["wheel"]:
        return
    installed = step.module(
        "probe_install",
        cache_dir=step.settings.required("cache_dir"),
        pip_args=step.settings.pip_args,
        python=interpreter["python"],
        python_version=interpreter["version"],
        version=inspection["probe_version"],
        wheel=probe_wheel(inspection["facts"]),
    )
    step.run.update_state(step.node, {"probe_packages": installed["path"]})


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
