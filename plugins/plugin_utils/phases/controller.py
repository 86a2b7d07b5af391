"""The steps that run once, on the controller."""

from collections.abc import Callable
from pathlib import Path

from ...module_utils.errors import NixlopsError
from ..analysis import resume, resumed
from ..analysis.from_run import analyze_run
from ..model.text import listed
from ..plan import elastic as elastic_planner
from ..plan import planner
from ..report import terminal
from ..store import runs
from ..store.files import write_json
from ..store.folder import RunFolder
from ..task.task import Step
from ..verdict import baseline
from ..workers import messages, rivals
from . import checking, kubernetes, opening, retesting
from . import image as images
from .stopping import abort, halt, write_results

_UNSEEN = {
    "docker": "image",
    "kubernetes": "image, GPUs and RDMA ports",
    "slurm": "engine, GPUs and RDMA ports",
}


def _make_plan(step: Step) -> None:
    run = step.run
    for node in run.healthy_nodes():
        if run.inspection(node) is None:
            run.add_problem(node, "Ansible dropped the host before preflight")
    checking.workers(step)
    inspections = run.inspections(run.healthy_nodes())
    exclude = run.add_problem
    try:
        if step.will_measure:
            rivals.check(step, inspections)
        if unfinished := run.info.get("resumes"):
            resume.check_nodes(RunFolder(Path(unfinished)), run.info["nodes"])
        if "elastic" in run.info:
            made = elastic_planner.make_plan(run.info, inspections, exclude)
        else:
            made = planner.make_plan(step.settings, run.info, inspections, exclude)
            planner.check_not_empty(made)
            planner.check_judgeable(made, step.settings)
        if earlier := run.baseline:
            baseline.match(earlier, made["engine"], baseline.cases_of(made))
        if unfinished:
            resume.take_over(RunFolder(Path(unfinished)), run, made)
    except NixlopsError as error:
        halt(step, error)
        return
    write_json(run.path / "plan.json", made)
    if resumption := run.resumption:
        step.say("\n".join(resumed.summary(resumption, made)))
    step.say(terminal.plan_text(made))
    for finding in analyze_run(run).findings:
        if finding.nodes:
            step.warn(f"Left out, and the run will fail: {terminal.finding_text(finding)}")


def _slurm_chooses(run: RunFolder) -> bool:
    return run.launcher == "slurm" and not run.info["nodes"]


def plan(step: Step) -> None:
    if step.run.launcher == "docker":
        checking.docker_hosts(step)
    if step.run.launcher == "host":
        _make_plan(step)
    elif step.selects("deploy") and not step.run.healthy_nodes() and not _slurm_chooses(step.run):
        abort(step, NixlopsError("no node passed preflight"))
    else:
        unseen_yet = _UNSEEN[step.run.launcher]
        step.say(f"Not checked until the workers start: their {unseen_yet}. The plan follows then.")


def render(step: Step) -> None:
    if step.run.launcher == "kubernetes" and step.selects("render") and not step.check_mode:
        try:
            kubernetes.render(step)
        except NixlopsError as error:
            abort(step, error)


def choose_image(step: Step) -> None:
    if step.deploys:
        try:
            if step.run.launcher != "slurm":  # Pyxis looks its image up itself
                images.chosen(step)
        except NixlopsError as error:
            abort(step, error)
        step.run.update_info(containers=True)


def plan_containers(step: Step) -> None:
    if step.deploys:
        _make_plan(step)


def launch(step: Step) -> None:
    if step.check_mode or not step.deploys:
        return
    if step.run.info.get("launched"):
        raise NixlopsError(f"{step.run.path} already holds a run")
    if all(step.run.problems(node["name"]) for node in step.plan["nodes"]):
        halt(step, NixlopsError("no node is left to test"))
        return
    messages.make_key(step)
    step.run.update_info(launched=True, handing_over=True)


def confirm_hand_over(step: Step) -> None:
    if step.run.info.get("handing_over") and not step.check_mode:
        step.run.update_info(handing_over=False)


def report(step: Step) -> None:
    if step.selects("deploy") or not step.opened["new"]:
        write_results(step)


def _leftovers(run: RunFolder, places: list[str]) -> str:
    run_id = run.info["run_id"]
    return (
        f"Run {run_id} still has files or processes on {listed(places)}; cleanup.yml removes "
        f"them, with that run's inventory, no --limit and nixlops_run_id={run_id}."
    )


def _own_leftovers(step: Step) -> list[str]:
    """Also on the nodes that this playbook's inventory or --limit leaves out."""
    places = [] if step.check_mode else step.run.leftovers() + step.run.elsewhere()
    return [_leftovers(step.run, places)] if places else []


def confirm_clean(step: Step) -> None:
    left = _own_leftovers(step)
    if not (left or step.check_mode or step.variables.optional("run_id")):
        left = [_leftovers(run, run.holders()) for run in runs.abandoned(step.output_dir)]
    if left:
        raise NixlopsError(" ".join(left))


def verdict(step: Step) -> None:
    run = step.run
    stopped_early = not run.info.get("launched") and not (run.path / "results.json").exists()
    if step.opened["new"] and stopped_early and not run.halted:
        findings = [finding for finding in analyze_run(run).findings if finding.nodes]
        if findings:
            abort(step, NixlopsError("preflight failed"))
        passed = (
            "Done."
            if step.opened["image_only"] or not step.selects("deploy")
            else "Preflight passed."
        )
        step.say(
            f"{passed} Nothing was measured." + ("" if step.check_mode else f" See {run.path}")
        )
        return
    results = write_results(step)
    step.say(f"{terminal.results_text(results)}\nResults and logs: {run.path}")
    step.say(f"Report: {run.path / 'report.html'}")
    for message in _own_leftovers(step):
        step.say(message)
    if not results.passed:
        raise NixlopsError(terminal.verdict_line(results))


STEPS: dict[str, Callable[[Step], None]] = {
    "check_inventory": opening.check_inventory,
    "open": opening.open_run,
    "find": opening.find_run,
    "find_leftovers": opening.find_leftovers,
    "plan": plan,
    "launch": launch,
    "report": report,
    "confirm_clean": confirm_clean,
    "verdict": verdict,
    "open_for_image": opening.open_for_image,
    "prepare_image": images.prepare,
    "assign_builds": images.assign,
    "confirm_image": images.confirm,
    "render": render,
    "choose_image": choose_image,
    "plan_containers": plan_containers,
    "plan_retests": retesting.plan,
    "confirm_hand_over": confirm_hand_over,
}
