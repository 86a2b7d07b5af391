"""Judge the facts in the run folder, show one table, and take the failed nodes out."""

from collections.abc import Iterator, Sequence

from ...module_utils.facts.node import NodeFacts
from ..checks import judge
from ..checks.system import MANAGE
from ..model.checks import Check
from ..model.node import CudaNeed, Expected, Node
from ..plan import planner
from ..report.checks import checks_text
from ..store.files import write_json
from ..task.task import Step


def expected(step: Step) -> Expected:
    settings = step.settings
    repairs = ["toolkit", "cdi-spec"] if step.toolkit_follows and step.toolkit.manage else []
    return Expected(
        gpus=settings.gpus, cuda=settings.cuda, levels=dict(settings.levels), repairs=repairs
    )


def record(step: Step, checks: Sequence[Check]) -> None:
    """A check that is made again, as after a repair, replaces its earlier outcome."""
    run, earlier = step.run, step.run.checks
    repeated = {(check.id, check.node) for check in checks} if earlier else set()
    earlier = [check for check in earlier if (check.id, check.node) not in repeated]
    write_json(run.checks_file, [*earlier, *checks])
    for check in checks:
        if check.level == "fail" and check.node:
            run.add_problem(check.node, f"{check.id}: {check.text}")
    if checks:
        step.say(checks_text(checks, len(run.info["nodes"])))


def _stated_cuda(expected: Expected) -> CudaNeed | None:
    return CudaNeed(expected["cuda"], "nixlops_cuda_version") if expected["cuda"] else None


def engine_cuda(facts: NodeFacts, engine: str) -> CudaNeed | None:
    """What the engine itself is built for counts before what its image says."""
    wheel = (facts["probe"]["wheel"] or planner.probe_wheel(facts)).split()[0]
    built_for = facts["nixlbench"]["cuda"] if engine == "nixlbench" else wheel.partition("-cu")[2]
    of_image = facts["stack"]["image_cuda"]
    if of_image and built_for in (None, "", of_image.partition(".")[0]):
        return CudaNeed(of_image, "the image")
    return (
        CudaNeed(built_for, "nixlbench" if engine == "nixlbench" else wheel) if built_for else None
    )


def workers(step: Step) -> None:
    """Judge what the workers see: their host, or the inside of their container."""
    run, healthy, slurm = step.run, set(step.run.healthy_nodes()), step.run.slurm
    inspections = run.inspections(run.info["nodes"])
    working = {name: found for name, found in inspections.items() if name in healthy}
    engine = planner.choose_engine(
        "probe" if "elastic" in run.info else step.settings.engine, working
    )
    fleet = [
        Node(
            name,
            found["facts"]["gpus"],
            found["facts"]["stack"],
            found["expected"],
            _stated_cuda(found["expected"]) or engine_cuda(found["facts"], engine),
            in_pod=run.launcher == "kubernetes",
            in_part=bool(slurm and not slurm["whole_nodes"]),
        )
        for name, found in inspections.items()
    ]
    on_docker = run.launcher == "docker"
    record(
        step, judge.containers(fleet) if on_docker else judge.hosts(fleet) + judge.workers(fleet)
    )


def _docker_fleet(step: Step) -> Iterator[tuple[Node, bool]]:
    for name in step.run.info["nodes"]:
        if host := step.run.docker_host(name):
            yield (
                Node(name, host["gpus"], host["stack"], host["expected"]),
                host["docker"]["passes_gpus"],
            )


def docker_hosts(step: Step) -> None:
    hosts = list(_docker_fleet(step))
    checks = judge.hosts([node for node, _ in hosts])
    fix = f"install nvidia-container-toolkit, or set {MANAGE}"
    for node, passes_gpus in hosts:
        if node.has_gpus and not passes_gpus:
            checks = [c for c in checks if (c.id, c.node) != ("toolkit", node.name)]
            checks += judge.leveled(
                node, [Check("toolkit", "fail", "Docker cannot pass GPUs in", fix)]
            )
    record(step, checks)
