"""The steps that check a request and open its run, or find the run that is meant."""

import tempfile
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...module_utils.contract.workload import STORAGE_BACKENDS
from ...module_utils.errors import NixlopsError
from ..analysis import resume, suspects
from ..analysis.given import load_baseline
from ..launchers.slurm.preflight import check_request
from ..model.records import Baseline
from ..plan import inheritance, limits, planner, unseen
from ..settings import elastic as elastic_options
from ..settings import paths, values
from ..settings.groups import SCHEDULERS, SUITE, SUSPECTS
from ..settings.pods import PodOptions
from ..settings.slurm import SlurmOptions
from ..store import runs
from ..store.files import write_json
from ..store.folder import RunFolder
from ..task.task import GROUP, NO_NODES, STAND_IN, Step, private_dir
from . import image as images


def check_inventory(step: Step) -> None:
    step.check_variables()
    if not step.inventory and "ansible_limit" in step.templated:
        raise NixlopsError(NO_NODES)
    if step.inventory and not set(step.inventory).intersection(step.play_hosts):
        raise NixlopsError(f"--limit leaves no nodes of the group {GROUP}")


def _announce(step: Step, run: RunFolder, new: bool, image_only: bool = False) -> None:
    """A step on nodes runs `once` for all, or on each; and on the host `login`, if there is one."""
    step.result.update(path=str(run.path), new=new, image_only=image_only)
    step.result.update(
        launcher=run.launcher, once=run.launcher in SCHEDULERS, builds=run.started_builds()
    )
    step.result["inherits"] = run.inheritance_file.exists()
    if login := run.info.get("login"):
        step.result["login"] = login


def _create_run(step: Step, inventory: list[str], nodes: list[str], **info: Any) -> RunFolder:
    settings, measures = step.settings, step.will_measure
    output_dir = Path(tempfile.mkdtemp(dir=private_dir())) if step.check_mode else step.output_dir
    run_id = settings.optional("run_id")
    if step.builds_fake_gpus:  # apart, so that `latest` stays the last benchmark
        output_dir, run_id = output_dir / "fake-gpu", None
    with runs.opening(output_dir):
        # Slurm keeps jobs apart by itself.
        runs.check_alone(
            output_dir, run_id, nodes if measures and settings.launcher != "slurm" else ()
        )
        # A preflight that passes has no results, so `latest` stays with the run that has.
        is_aside = step.only_checks and runs.latest_has_launched(output_dir)
        run = RunFolder.create(
            output_dir, run_id, inventory, nodes, settings.run_wide, not is_aside
        )
        controller = runs.this_controller(measures)
        run.update_info(launcher=settings.launcher, controller=controller, **info)
    return run


def _earlier_run(step: Step) -> tuple[RunFolder | None, RunFolder | None]:
    """The run to resume, and the one to inherit from. They are read before `latest` moves."""
    unfinished = resume.find(step.output_dir, step.variables.optional("resume"))
    wants_suspects = str(step.variables.raw("pairs")[1]).strip().lower() == SUSPECTS
    if unfinished or not wants_suspects or "_nixlops_elastic" in step.templated:
        return unfinished, unfinished
    return None, suspects.last_run(step.output_dir)


def _baseline(step: Step, earlier: RunFolder | None) -> Baseline | None:
    written = step.settings.optional("baseline")
    if not written:
        return None
    if not step.settings.criteria.judge_speed:
        raise NixlopsError("nixlops_baseline is set, but nixlops_judge_speed is false")
    # The name may be `latest`, which has moved since.
    is_same = earlier and earlier.info["settings"].get("nixlops_baseline") == repr(written)
    if earlier and is_same and (stored := earlier.baseline):
        return stored
    places = (paths.expanded(written), step.output_dir / written)
    return load_baseline(next(filter(paths.exists, places), places[0]), step.settings.criteria)


def _suspects(step: Step, earlier: RunFolder) -> object:
    before, now = earlier.info["settings"], step.settings.run_wide[SUITE]
    is_chosen = step.is_set("nixlops_suite") or step.is_set("nixlops_options")
    if not is_chosen and not resume.is_same(SUITE, before.get(SUITE, now), now):
        raise NixlopsError(f"run {earlier.info['run_id']} had another {SUITE}; give it again")
    return suspects.of_run(earlier, bool(step.settings.fabric["rails"]))


def _check_benchmark(step: Step, inventory: list[str], nodes: list[str]) -> None:
    settings, extra = step.settings, step.extra_variables
    is_paired = any(entry.options["backend"] not in STORAGE_BACKENDS for entry in settings.entries)
    limits.check_nodes(
        len(nodes), settings.pairs if is_paired and settings.pairs != SUSPECTS else None
    )
    if inventory:
        planner.check_selection(settings.pairs, inventory, nodes)
    if settings.launcher != "host":
        engine = settings.engine if settings.launcher == "slurm" else images.engine(step)
        unseen.valid_cases(settings, engine, {0, 1})
    is_overruled = "nixlops_expected_gb_s" in extra and "nixlops_judge_speed" not in extra
    if is_overruled and settings.fabric["expected_gb_s"] and not settings.criteria.judge_speed:
        raise NixlopsError("nixlops_expected_gb_s is given, but nixlops_judge_speed is false")


def _nodes(step: Step, earlier: RunFolder | None) -> tuple[list[str], list[str]]:
    """All of the inventory, and those to test. Both are empty if a cluster is to choose."""
    inventory, nodes = list(dict.fromkeys(step.inventory + step.play_hosts)), step.play_hosts
    launcher, stands_in = step.settings.launcher, STAND_IN in step.templated
    if launcher in SCHEDULERS and (stands_in or inventory == ["localhost"]):
        inventory = nodes = []
    elif stands_in:
        raise NixlopsError(NO_NODES)
    if launcher == "kubernetes":
        PodOptions(step.settings)
    if launcher == "slurm":
        options = SlurmOptions(step.settings)
        check_request(options, inventory)
        if earlier and options.node_count and len(earlier.info["nodes"]) == options.node_count:
            inventory = nodes = earlier.info["nodes"]  # not just any of that number
    return inventory, nodes


def open_run(step: Step) -> None:
    step.inherit(None)  # of a run that this playbook has opened before
    ignored = step.check_variables(step.play_hosts)
    unfinished, earlier = _earlier_run(step)
    if earlier:
        inherited = inheritance.of_run(earlier, step.is_set)
        if not unfinished:
            inherited["given"].pop("nixlops_pairs", None)
        step.inherit(inherited)
    settings = step.settings
    inventory, nodes = _nodes(step, earlier)
    step.toolkit  # noqa: B018 - checked before a run folder is made
    info: dict[str, Any] = dict(zip(("given", "withheld"), step.bequest(), strict=True))
    info |= {"misspelt": ignored} if ignored else {}
    on_slurm = settings.launcher == "slurm"
    info |= {"login": SlurmOptions(settings).login} if on_slurm else {}
    baseline = None
    if settings.is_elastic:
        limits.check_nodes(len(nodes))
        info["elastic"] = elastic_options.read(settings)
    else:
        _check_benchmark(step, inventory, nodes)
        info["criteria"], baseline = asdict(settings.criteria), _baseline(step, earlier)
    if unfinished:
        resume.check_request(unfinished, settings.run_wide, info.get("elastic"))
        resume.check_nodes(unfinished, nodes or unfinished.info["nodes"])
        info["resumes"] = str(unfinished.path)
        info |= {"suspects": unfinished.info["suspects"]} if "suspects" in unfinished.info else {}
    elif earlier:
        info["suspects"] = _suspects(step, earlier)
    # Slurm's nodes can be seen only from inside a job.
    with_workers = values.boolean(*settings.raw("preflight_workers")) or on_slurm
    earlier_id = earlier and earlier.info["run_id"]
    run = _create_run(step, inventory, nodes, **info)
    if baseline:
        write_json(run.baseline_file, baseline)
    if earlier:
        write_json(run.inheritance_file, step.inheritance)
        step.say(f"Settings that are not given again are those of run {earlier_id}.")
    _announce(step, run, new=True)
    step.result["with_workers"] = with_workers and settings.launcher != "host"


def open_for_image(step: Step) -> None:
    """An image can be built with no nodes, and with no preflight before it."""
    # A run has one image, so the fake GPUs' gets a run of its own.
    if step.opened and not (step.builds_fake_gpus or step.opened.get("fake_gpus")):
        find_run(step)
    else:
        step.check_variables()
        step.image_options  # noqa: B018 - checked before a run folder is made
        _announce(step, _create_run(step, [], []), new=True, image_only=True)
        step.result["fake_gpus"] = step.builds_fake_gpus


def _find(step: Step, by_default: Callable[[Path], RunFolder]) -> RunFolder:
    """Settle on one run, since `latest` may move while the playbook goes on."""
    if step.opened:
        _announce(step, step.run, step.opened["new"], step.opened["image_only"])
        return step.run
    run_id = step.variables.optional("run_id")
    is_named = run_id not in (None, "latest")
    run = RunFolder.find(step.output_dir, run_id) if is_named else by_default(step.output_dir)
    if STAND_IN in step.templated and run.launcher not in SCHEDULERS and run.info["nodes"]:
        raise NixlopsError(NO_NODES)
    _announce(step, run, new=False)
    return run


def find_run(step: Step) -> None:
    _find(step, runs.last_launched)


def find_leftovers(step: Step) -> None:
    run = _find(step, runs.to_clean_up)
    is_in_reach = run.launcher in SCHEDULERS or set(step.play_hosts).intersection(run.info["nodes"])
    if runs.is_measuring(run.info) and is_in_reach and not step.check_mode:
        run.stop_file.touch()  # first, so that its controller takes no lost worker for a problem
