"""The steps that run once, on the controller."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from ansible import constants

from ...module_utils.errors import NixlopsError
from ..plan import planner
from ..plan.settings import PREFIX, VARIABLES
from ..plan.values import suggestion
from ..report import files, terminal
from ..results.from_run import analyze_run
from ..results.model import Results
from ..run_folder import RunFolder, write_json
from .context import GROUP, Step


def _write_results(step: Step) -> Results:
    results = analyze_run(step.run)
    if not step.check_mode:
        files.write_all(step.run.path, results)
    return results


def abort(step: Step, error: NixlopsError) -> NoReturn:
    """End a run that cannot go on, and leave results that say why."""
    step.run.update_info(error=str(error))
    findings = _write_results(step).findings
    raise NixlopsError("; ".join(map(terminal.finding_text, findings))) from error


def check_inventory(step: Step) -> None:
    if not step.inventory:
        raise NixlopsError(f"the inventory has no nodes: put your hosts into the group {GROUP}")
    if not set(step.inventory).intersection(step.play_hosts):
        raise NixlopsError(f"--limit leaves no nodes of the group {GROUP}")


def _output_dir(step: Step) -> Path:
    return Path(step.variables.required("output_dir")).expanduser().absolute()


def open_run(step: Step) -> None:
    for name in step.templated:
        if name.startswith(PREFIX) and name not in VARIABLES:
            step.warn(f"{name} is no variable of nixlops.bench{suggestion(name, VARIABLES)}")
    settings = step.settings
    inventory = list(dict.fromkeys(step.inventory + step.play_hosts))
    planner.check_selection(settings.pairs, inventory, step.play_hosts)
    output_dir = _output_dir(step)
    if step.check_mode:
        output_dir = Path(tempfile.mkdtemp(dir=constants.DEFAULT_LOCAL_TMP))  # type: ignore[attr-defined]
    run_id = settings.optional("run_id")
    run = RunFolder.create(output_dir, run_id, inventory, step.play_hosts, settings.run_wide)
    step.result.update(path=str(run.path), new=True)


def find_run(step: Step) -> None:
    """Settle on one run, since `latest` may move while the playbook goes on."""
    if step.opened:
        step.result.update(path=step.opened["path"], new=step.opened["new"])
    else:
        run = RunFolder.find(_output_dir(step), step.variables.optional("run_id"))
        step.result.update(path=str(run.path), new=False)


def plan(step: Step) -> None:
    run = step.run
    healthy = [node for node in run.info["nodes"] if not run.problems(node)]
    for node in healthy:
        if run.inspection(node) is None:
            run.add_problem(node, "Ansible dropped the host before preflight", faulty=True)
    inspections = {node: run.inspection(node) for node in healthy if run.inspection(node)}
    try:
        made = planner.make_plan(
            step.settings,
            run.info,
            inspections,
            lambda node, problem: run.add_problem(node, *problem),
        )
        planner.check_not_empty(made)
    except NixlopsError as error:
        abort(step, error)
    write_json(run.path / "plan.json", made)
    step.say(terminal.plan_text(made))
    for finding in analyze_run(run).findings:
        if finding.nodes:
            step.warn(f"Left out, and the run will fail: {terminal.finding_text(finding)}")


def launch(step: Step) -> None:
    if step.check_mode:
        return
    if step.run.info.get("launched"):
        raise NixlopsError(f"{step.run.path} already holds a run")
    if all(step.run.problems(node["name"]) for node in step.plan["nodes"]):
        abort(step, NixlopsError("no node is left to test"))
    step.run.update_info(launched=True)


def report(step: Step) -> None:
    _write_results(step)


def _leftovers(step: Step) -> str | None:
    nodes = [node for node in step.run.leftovers() if node in step.play_hosts]
    if not nodes or step.check_mode:
        return None
    return (
        f"Run {step.run.info['run_id']} still has files or processes on {', '.join(nodes)}; "
        "cleanup.yml removes them."
    )


def confirm_clean(step: Step) -> None:
    if message := _leftovers(step):
        raise NixlopsError(message)


def verdict(step: Step) -> None:
    run = step.run
    stopped_early = not run.info.get("launched") and not (run.path / "results.json").exists()
    if step.opened["new"] and stopped_early:
        findings = [finding for finding in analyze_run(run).findings if finding.nodes]
        if findings:
            abort(step, NixlopsError("preflight failed"))
        step.say("Preflight passed. Nothing was measured.")
        return
    results = _write_results(step)
    step.say(f"{terminal.results_text(results)}\nResults and logs: {run.path}")
    if message := _leftovers(step):
        step.say(message)
    if not results.passed:
        raise NixlopsError(terminal.verdict_line(results))


STEPS: dict[str, Callable[[Step], None]] = {
    "check_inventory": check_inventory,
    "open": open_run,
    "find": find_run,
    "plan": plan,
    "launch": launch,
    "report": report,
    "confirm_clean": confirm_clean,
    "verdict": verdict,
}
