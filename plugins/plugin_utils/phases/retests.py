"""The workers wait after their tests, and get retests in waves."""

from functools import partial

from ...module_utils.errors import NixlopsError
from ..analysis.from_run import next_wave
from ..launchers import registry
from ..launchers.base import Launcher
from ..model.stage import Stage
from ..store.files import write_json
from ..task.task import Task
from . import announcing
from .stopping import halting


def _waits(launcher: Launcher, node: str) -> bool:
    state = launcher.run.state(node)
    is_out = state.get("problems") or state.get("dismissed") or state.get("stopped")
    return state.get("working") is False and not is_out and launcher.has_worker(node)


def plan(task: Task) -> None:
    """`planned` asks for a wave. `settled` says that `nixlops_collect` would find nothing."""
    run, launcher = task.run, registry.of_run(task)
    task.result.update(planned=False, settled=False)
    if task.check_mode or run.stage != Stage.TESTING:
        return
    working = list(filter(run.is_working, run.info["nodes"]))
    if any(map(run.is_healthy, working)):
        return  # --limit has left out a node that may still be testing
    available = {node for node in run.info["nodes"] if _waits(launcher, node)}
    wave = next_wave(run, available, task.play.private_dir) if available and not run.halted else []
    announcing.findings(task, wave)
    if wave:
        run.enter(Stage.HANDING_OVER)
        write_json(run.retests_file, [*run.waves, wave])
        announcing.wave(task)
        task.result["planned"] = True
    else:
        launcher.dismiss(available.__contains__)
        run.enter(Stage.FINISHED)
        task.result["settled"] = not (working or task.traits.once)


def hand_over(task: Task) -> None:
    """To every worker, since a wave also renews its deadline."""
    run, launcher = task.run, registry.of_run(task)

    def send(node: Task) -> None:
        try:
            launcher.channel(node).retest(run.waves[-1])
            run.update_state(node.node, {"working": True})
        except NixlopsError as error:  # no fault of the node: a worker waits only for so long
            run.update_state(node.node, {"dismissed": True})
            task.warn(f"{node.node} takes no part in the retests: {error}")

    with halting(task):
        launcher.each(partial(_waits, launcher), send)
