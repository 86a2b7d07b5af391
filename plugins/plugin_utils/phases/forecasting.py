"""Forecast a run, and keep what it took for the next. Neither may stop a run."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence

from ..analysis import overheads
from ..images import choice
from ..model.forecast import Forecast, Timings
from ..model.ports import allows_rdma, is_usable, line_rate
from ..model.records import Inspection
from ..model.results import Results
from ..plan import outlook
from ..plan.limits import MAX_NODES
from ..plan.work import USUAL_GPUS
from ..report.planned import forecast_text
from ..store.files import write_json
from ..task import selection
from ..task.task import Task
from ..workers import probe

_ANSIBLES_FORKS = 5
_FEWEST_NODES = 2


@contextlib.contextmanager
def _harmless(task: Task, what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        task.warn(f"{what} ({type(error).__name__}: {error}). The run goes on.")


def _forks(task: Task) -> int:
    return int(task.play.variables.get("ansible_forks") or _ANSIBLES_FORKS)


def _request(task: Task, engine: str | None, uncounted: Sequence[str]) -> outlook.Request:
    settings, info = task.settings, task.run.info
    earlier = overheads.of_earlier_runs(settings.output.folder, info, task.traits, engine)
    named = [] if settings.is_elastic else info["inventory"]
    pairs, sides = selection.pairs(task, named), selection.sides(task, named)
    notes = [f"not counting {' or '.join(uncounted)}"] if uncounted else []
    return outlook.Request(settings, info, _forks(task), pairs, sides, earlier, notes)


def _publish(task: Task, forecast: Forecast, is_shown: bool = True) -> None:
    write_json(task.run.forecast_file, forecast.to_dict())
    if is_shown:
        task.say(forecast_text(forecast))


def of_plan(task: Task, inspections: Mapping[str, Inspection]) -> None:
    with _harmless(task, "No forecast"):
        task.run.forecast_file.unlink(missing_ok=True)  # the estimate from before the plan
        plan = task.plan
        planned = (inspections[node["name"]] for node in plan["nodes"])
        installs = probe.is_used(task) and any(map(probe.is_missing, planned))
        request = _request(task, plan["engine"], ["the probe's first installation"] * installs)
        _publish(task, outlook.of_plan(request, plan, inspections))


def _named_engine(task: Task) -> str | None:
    settings = task.settings
    if settings.is_elastic:
        return "probe"
    engine = settings.engine.name if task.traits.why_no_image else choice.engine(task)
    if engine == "auto":
        return "nixlbench" if settings.engine.nixlbench_path else None
    return engine


def _of_host(task: Task, nodes: Sequence[str]) -> tuple[dict[str, int], float | None]:
    """The GPUs, the rails and a port's rate, where the hosts of the containers have been seen."""
    if not (host := next(filter(None, map(task.run.docker_host, nodes)), None)):
        return {}, None
    gpus, stack = len(host["gpus"]["devices"]), host["stack"]
    uses_rdma = allows_rdma(task.settings.tests.env, stack["interfaces"])
    rates = [line_rate(port) or 0 for port in stack["ports"] if uses_rdma and is_usable(port)]
    return {"gpus": gpus, "rails": (gpus or len(rates)) if rates else 1}, max([0, *rates]) / 8


def _guess(task: Task, engine: str | None, earlier: Timings) -> outlook.Guess:
    """What neither settings nor hosts say is as in the last run, or else as on most GPU nodes."""
    settings, nodes = task.settings, task.run.healthy_nodes()
    seen, port_gb_s = _of_host(task, nodes)
    known = {name: min(int(count), MAX_NODES) for name, count in earlier.shape.items()}
    if seen and seen["gpus"] != known.get("gpus"):
        known = seen
    stated = (settings.preflight.gpus, settings.slurm.gpus, known.get("gpus"), USUAL_GPUS)
    gpus = next(count for count in stated if count is not None)
    wanted = settings.links.rails
    if wanted is None or isinstance(wanted, list):
        rails = len(wanted or ()) or 1
    else:
        rails = (known.get("rails") if gpus == known.get("gpus") else gpus) or 1
    return outlook.Guess(
        engine or earlier.engine or ("probe" if task.traits.why_no_image else "nixlbench"),
        len(nodes) or settings.slurm.node_count or known.get("nodes") or _FEWEST_NODES,
        gpus,
        rails,
        min(rails, known.get("turns") or 1) if settings.load.rails_at_once else rails,
        port_gb_s,
    )


def before_plan(task: Task) -> None:
    """It is shown only if this playbook will not come to a plan."""
    if not task.selects("deploy"):
        return
    with _harmless(task, "No forecast"):
        engine, traits = _named_engine(task), task.traits
        uncounted = ["the queue"] * traits.queues
        uncounted += ["the image's build and pull"] * (not traits.why_no_image)
        request = _request(task, engine, uncounted)
        forecast = outlook.of_settings(request, _guess(task, engine, request.earlier))
        will_plan = task.will_measure or (task.opened.get("with_workers") and not task.check_mode)
        _publish(task, forecast, is_shown=not will_plan and not task.opened.get("image_only"))


def keep_timings(task: Task, results: Results) -> None:
    run, is_whole = task.run, task.opened["new"]
    if task.check_mode or not run.stage.is_launched:
        return
    with _harmless(task, "This run's timings are not kept"):
        if is_whole or not run.timings_file.exists():
            forks = _forks(task) if is_whole else None
            timings = overheads.of_run(run, task.plan, results, task.traits, forks)
            if timings.seconds:
                write_json(run.timings_file, timings)
