"""The steps that run once, on the controller."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from ...module_utils.errors import NixlopsError
from ...module_utils.workload import STORAGE_BACKENDS
from .. import paths
from ..cluster.options import PodOptions
from ..elastic import options as elastic_options
from ..elastic import planner as elastic_planner
from ..plan import limits, planner, resume, suspects, unseen, values
from ..plan.preflight import Problem
from ..plan.settings import SCHEDULERS, SUSPECTS
from ..report import terminal
from ..results import resumed
from ..results.analysis import load_baseline
from ..results.from_run import analyze_run
from ..run_folder import Baseline, RunFolder, write_json
from ..slurm.options import SlurmOptions
from ..slurm.preflight import check_request
from ..verdict import baseline
from . import checking, images, kubernetes, retesting
from .context import GROUP, NO_NODES, STAND_IN, Step, private_dir
from .stopping import abort, halt, write_results

_UNSEEN = {
    "docker": "image",
    "kubernetes": "image, GPUs and RDMA ports",
    "slurm": "engine, GPUs and RDMA ports",
}


def check_inventory(step: Step) -> None:
    step.warn_of_unknown_variables()
    if not step.inventory and "ansible_limit" in step.templated:
        raise NixlopsError(NO_NODES)
    if step.inventory and not set(step.inventory).intersection(step.play_hosts):
        raise NixlopsError(f"--limit leaves no nodes of the group {GROUP}")


def _output_dir(step: Step) -> Path:
    return paths.expanded(step.variables.required("output_dir")).absolute()


def _announce(step: Step, run: RunFolder, new: bool, image_only: bool = False) -> None:
    """A step on nodes runs `once` for all, or on each; and on the host `login`, if there is one."""
    step.result.update(path=str(run.path), new=new, image_only=image_only)
    step.result.update(
        launcher=run.launcher, once=run.launcher in SCHEDULERS, builds=run.started_builds()
    )
    if login := run.info.get("login"):
        step.result["login"] = login


def _create_run(step: Step, inventory: list[str], nodes: list[str]) -> RunFolder:
    step.warn_of_unknown_variables()
    settings = step.settings
    output_dir = Path(tempfile.mkdtemp(dir=private_dir())) if step.check_mode else _output_dir(step)
    run_id = settings.optional("run_id")
    if step.builds_fake_gpus:  # apart, so that `latest` stays the last benchmark
        output_dir, run_id = output_dir / "fake-gpu", None
    run = RunFolder.create(output_dir, run_id, inventory, nodes, settings.run_wide)
    run.update_info(launcher=settings.launcher)
    return run


def _baseline(step: Step) -> Baseline | None:
    written = step.settings.optional("baseline")
    if not written:
        return None
    places = (paths.expanded(written), _output_dir(step) / written)
    return load_baseline(next(filter(Path.exists, places), places[0]), step.settings.criteria)


def _benchmark_request(
    step: Step, inventory: list[str], nodes: list[str], unfinished: RunFolder | None
) -> dict[str, object]:
    settings = step.settings
    is_paired = any(entry.options["backend"] not in STORAGE_BACKENDS for entry in settings.entries)
    limits.check_nodes(
        len(nodes), settings.pairs if is_paired and settings.pairs != SUSPECTS else None
    )
    if inventory:
        planner.check_selection(settings.pairs, inventory, nodes)
    if settings.launcher != "host":
        engine = settings.engine if settings.launcher == "slurm" else images.engine(step)
        unseen.valid_cases(settings, engine, {0, 1})
    judging: dict[str, object] = {"criteria": asdict(settings.criteria)}
    if unfinished and "suspects" in unfinished.info:
        judging["suspects"] = unfinished.info["suspects"]
    elif settings.pairs == SUSPECTS:
        rails = bool(settings.fabric["rails"])
        judging["suspects"] = suspects.of_last_run(_output_dir(step), rails)
    return judging


def open_run(step: Step) -> None:
    settings = step.settings
    inventory, nodes = list(dict.fromkeys(step.inventory + step.play_hosts)), step.play_hosts
    stands_in = STAND_IN in step.templated
    if settings.launcher in SCHEDULERS and (stands_in or inventory == ["localhost"]):
        inventory = nodes = []  # the cluster is asked for its nodes
    elif stands_in:
        raise NixlopsError(NO_NODES)
    if settings.launcher == "kubernetes":
        PodOptions(settings)
    on_slurm = SlurmOptions(settings) if settings.launcher == "slurm" else None
    if on_slurm:
        check_request(on_slurm, inventory)
    step.toolkit  # noqa: B018 - checked before a run folder is made
    # Slurm's nodes can be seen only from inside a job.
    with_workers = values.boolean(*settings.raw("preflight_workers")) or bool(on_slurm)
    judging: dict[str, object]  # earlier runs are read first, since `latest` is about to move
    unfinished = resume.find(_output_dir(step), settings.optional("resume"))
    if settings.is_elastic:
        limits.check_nodes(len(nodes))
        judging, earlier = {"elastic": elastic_options.read(settings)}, None
    else:
        judging = _benchmark_request(step, inventory, nodes, unfinished)
        # The baseline's name may be `latest`, which has moved since.
        earlier = (unfinished and unfinished.baseline) or _baseline(step)
    if unfinished:
        resume.check_request(unfinished, settings.run_wide, judging.get("elastic"))
        judging["resumes"] = str(unfinished.path)
    run = _create_run(step, inventory, nodes)
    run.update_info(**judging, **({"login": on_slurm.login} if on_slurm else {}))
    if earlier:
        write_json(run.baseline_file, earlier)
    _announce(step, run, new=True)
    step.result["with_workers"] = with_workers and settings.launcher != "host"


def open_for_image(step: Step) -> None:
    """An image can be built with no nodes, and with no preflight before it."""
    # A run has one image, so the fake GPUs' gets a run of its own.
    if step.opened and not (step.builds_fake_gpus or step.opened.get("fake_gpus")):
        find_run(step)
    else:
        step.image_options  # noqa: B018 - checked before a run folder is made
        _announce(step, _create_run(step, [], []), new=True, image_only=True)
        step.result["fake_gpus"] = step.builds_fake_gpus


def find_run(step: Step) -> None:
    """Settle on one run, since `latest` may move while the playbook goes on."""
    if step.opened:
        _announce(step, step.run, step.opened["new"], step.opened["image_only"])
    else:
        run = RunFolder.find(_output_dir(step), step.variables.optional("run_id"))
        if STAND_IN in step.templated and run.launcher not in SCHEDULERS and run.info["nodes"]:
            raise NixlopsError(NO_NODES)
        _announce(step, run, new=False)


def _make_plan(step: Step) -> None:
    run = step.run
    for node in run.healthy_nodes():
        if run.inspection(node) is None:
            run.add_problem(node, "Ansible dropped the host before preflight", faulty=True)
    checking.workers(step)
    inspections = run.inspections(run.healthy_nodes())

    of_nodes = (inspection.get("misspelt", ()) for inspection in inspections.values())
    if ignored := sorted({warning for warnings in of_nodes for warning in warnings}):
        run.update_info(misspelt=ignored)

    def exclude(node: str, problem: Problem) -> None:
        run.add_problem(node, *problem)

    try:
        if "elastic" in run.info:
            made = elastic_planner.make_plan(run.info, inspections, exclude)
        else:
            made = planner.make_plan(step.settings, run.info, inspections, exclude)
            planner.check_not_empty(made)
            planner.check_judgeable(made, step.settings)
        if earlier := run.baseline:
            baseline.match(earlier, made["engine"], baseline.cases_of(made))
        if unfinished := run.info.get("resumes"):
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
    step.run.update_info(launched=True, handing_over=True)


def confirm_hand_over(step: Step) -> None:
    if step.run.info.get("handing_over") and not step.check_mode:
        step.run.update_info(handing_over=False)


def report(step: Step) -> None:
    if step.selects("deploy") or not step.opened["new"]:
        write_results(step)


def _leftovers(step: Step) -> str | None:
    nodes = [node for node in step.run.leftovers() if node in step.play_hosts]
    nodes += [build["host"] for build in step.run.started_builds()]
    nodes += ["the cluster"] if step.run.objects_file.exists() else []
    nodes += ["the Slurm cluster"] if step.run.holds_slurm_job else []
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
        passed = (
            "Done."
            if step.opened["image_only"] or not step.selects("deploy")
            else "Preflight passed."
        )
        step.say(f"{passed} Nothing was measured.")
        return
    results = write_results(step)
    step.say(f"{terminal.results_text(results)}\nResults and logs: {run.path}")
    step.say(f"Report: {run.path / 'report.html'}")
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
    "open_for_image": open_for_image,
    "prepare_image": images.prepare,
    "assign_builds": images.assign,
    "confirm_image": images.confirm,
    "render": render,
    "choose_image": choose_image,
    "plan_containers": plan_containers,
    "plan_retests": retesting.plan,
    "confirm_hand_over": confirm_hand_over,
}
