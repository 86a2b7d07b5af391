"""Tell what a run is about to do, and what it has found."""

from collections import Counter
from collections.abc import Sequence

from ...module_utils.contract import schedule
from ...module_utils.contract.schedule import Plan, Retest
from ..analysis.from_run import analyze_run
from ..model.forecast import Stretch
from ..model.progress import Confirmed, Outline, Retesting
from ..report import terminal
from ..store.events import Announcer
from ..task.task import Task
from ..verdict import settled


def _equal_rounds(plan: Plan) -> Outline:
    cases = Counter(tests[0].case["name"] for tests in schedule.rounds(plan))
    patterns = Counter(str(flows[0].pattern) for flows in schedule.load_rounds(plan) if flows)
    return Outline(
        [Stretch(name, count, count) for name, count in cases.items()]
        + [Stretch(name, count, count, is_load=True) for name, count in patterns.items()]
    )


def tests(task: Task) -> None:
    forecast = task.run.forecast
    if forecast and forecast.stretches:
        outline = Outline(forecast.stretches, True, forecast.closing_seconds)
    else:
        outline = _equal_rounds(task.plan)
    Announcer(task.run.path).add(outline)


def loss(task: Task) -> None:
    """Of this task's node, which has just been taken out."""
    event = Confirmed([task.node], f"{task.node}: {task.run.problems(task.node)[0]}")
    Announcer(task.run.path, task.say).add(event)


def findings(task: Task, next_wave: Sequence[Retest]) -> None:
    """Only after a wave, since judging takes time. Nodes that are out have been told of."""
    run = task.run
    if not run.waves or run.halted or settled.is_survey(next_wave):
        return
    events = Announcer(run.path, task.say)
    for finding in settled.findings(analyze_run(run, memory=task.play.private_dir), next_wave):
        if all(map(run.is_healthy, finding.nodes)):
            events.add(Confirmed(finding.nodes, terminal.finding_text(finding)))


def wave(task: Task) -> None:
    """The one that has just been stored."""
    waves, events = task.run.waves, Announcer(task.run.path, task.say)
    events.catch_up()
    rounds = [own[0].case["name"] for own in schedule.rounds({**task.plan, "retests": waves[-1]})]
    outline = events.outline or Outline([])
    seconds = sum(outline.round_seconds(case, events.progress) for case in rounds)
    events.add(Retesting(len(waves), len(waves[-1]), 0, len(rounds), round(seconds)))
