"""The retest stage. The workers wait after their tests, and get retests in waves."""

from collections.abc import Callable

from ...module_utils.contract.schedule import longest
from ...module_utils.errors import NixlopsError
from ..analysis.from_run import MAX_WAVES, next_wave
from ..store.files import write_json
from ..task.task import Step
from ..workers import setup
from . import kubernetes


def seconds(step: Step) -> int:
    """The most that all waves can take."""
    slowest = max(map(longest, step.plan["cases"]))
    return min(step.settings.criteria.retests * slowest, 10**6) + MAX_WAVES * setup.patience(step)


def _waits(step: Step, node: str) -> bool:
    run, state = step.run, step.run.state(node)
    if run.launcher == "kubernetes":
        is_in_reach = bool(state.get("job")) and run.objects_file.exists()
    elif run.launcher == "slurm":
        is_in_reach = bool(state.get("workspace"))
    else:
        is_in_reach = bool(state.get("workspace")) and node in step.play_hosts
    is_out = state.get("problems") or state.get("dismissed") or state.get("stopped")
    return is_in_reach and not is_out and state.get("working") is False


def waiting(step: Step) -> list[str]:
    return [node for node in step.run.info["nodes"] if _waits(step, node)]


def plan(step: Step) -> None:
    run, step.result["planned"] = step.run, False
    if step.check_mode or not run.info.get("launched") or run.info.get("retested"):
        return
    if run.info.get("handing_over"):
        return
    if any(run.state(node).get("working") for node in run.healthy_nodes()):
        return  # --limit has left out a node that may still be testing
    available = waiting(step)
    wave = next_wave(run, set(available)) if available and not run.halted else []
    if wave:
        run.update_info(handing_over=True)
        write_json(run.retests_file, [*run.waves, wave])
        step.say(f"nixlops: {len(wave)} retest(s), one at a time")
        step.result["planned"] = True
        return
    if available and run.launcher == "kubernetes":
        kubernetes.launcher_step("dismiss")(step)  # frees their GPUs
    run.update_info(retested=True)


def hand_over(step: Step, submit: Callable[[object], object]) -> None:
    """To every worker, since a wave also renews its deadline."""
    if not _waits(step, step.node):
        return
    try:
        submit(step.run.waves[-1])
        step.run.update_state(step.node, {"working": True})
    except NixlopsError as error:  # no fault of the node: a worker waits only for so long
        step.run.update_state(step.node, {"dismissed": True})
        step.warn(f"{step.node} takes no part in the retests: {error}")
