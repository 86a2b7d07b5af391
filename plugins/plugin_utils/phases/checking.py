"""Judge the facts in the run folder, show one table, and take the failed nodes out."""

from collections.abc import Sequence

from ...module_utils.facts.node import NodeFacts
from ..launchers import registry
from ..model.checks import Check
from ..model.node import CudaNeed, Expected, Node
from ..plan import planner
from ..report.checks import checks_text
from ..store.files import write_json
from ..task.task import Task


def record(task: Task, checks: Sequence[Check]) -> None:
    """A check that is made again, as after a repair, replaces its earlier outcome."""
    run, earlier = task.run, task.run.checks
    repeated = {(check.id, check.node) for check in checks} if earlier else set()
    earlier = [check for check in earlier if (check.id, check.node) not in repeated]
    write_json(run.checks_file, [*earlier, *checks])
    for check in checks:
        if check.level == "fail" and check.node:
            run.add_problem(check.node, f"{check.id}: {check.text}")
    if checks:
        task.say(checks_text(checks, len(run.info["nodes"])))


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


def workers(task: Task) -> None:
    """Judge what the workers see: their host, or the inside of their container."""
    run = task.run
    inspections = run.inspections(run.info["nodes"])
    working = {name: found for name, found in inspections.items() if run.is_healthy(name)}
    wanted = "probe" if "elastic" in run.info else task.settings.engine.name
    engine = planner.choose_engine(wanted, working)
    fleet = [
        Node(
            name,
            found["facts"]["gpus"],
            found["facts"]["stack"],
            found["expected"],
            _stated_cuda(found["expected"]) or engine_cuda(found["facts"], engine),
        )
        for name, found in inspections.items()
    ]
    record(task, registry.of_run(task).judge(fleet))
