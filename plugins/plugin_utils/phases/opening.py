"""Check a request, and open its run."""

import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import Any

from ...module_utils.errors import NixlopsError
from ..analysis import resume, suspects
from ..analysis.given import load_baseline
from ..images import choice
from ..launchers import registry
from ..launchers.settling import settle
from ..model.records import Baseline
from ..model.text import listed
from ..plan import inheritance, limits, load, unseen
from ..settings import paths
from ..settings.groups import SUITE
from ..settings.kv.request import PINNED
from ..settings.kv.suite import NOT_NIXLBENCH
from ..settings.profiles import FOUND
from ..settings.tests import SUSPECTS
from ..store import caller, runs
from ..store.files import write_json
from ..store.folder import RunFolder
from ..task import selection
from ..task.task import NO_NODES, Task
from ..workers.inspection import OF_NODE
from . import keeping

_OF_KV = "nixlops_kv_"


def check_inventory(task: Task) -> None:
    task.check_variables()
    patterns = selection.group_patterns(task)
    inventory = set(selection.of_group(task, patterns))
    if not inventory and "ansible_limit" in task.variables:
        raise NixlopsError(NO_NODES)
    if inventory and inventory.isdisjoint(task.play_hosts):
        raise NixlopsError(f"--limit leaves no nodes of the group {','.join(patterns)}")
    task.result.update(patterns=patterns, is_empty=not inventory)


def create_run(task: Task, inventory: list[str], nodes: list[str], **info: Any) -> RunFolder:
    settings, measures = task.settings, task.will_measure
    folder, run_id = settings.output.folder, settings.output.run_id
    info |= {"launcher": settings.launcher, "settings": settings.run_wide}
    if task.check_mode:
        private = caller.folder(task.play.extra_variables) or task.play.private_dir
        folder = Path(tempfile.mkdtemp(dir=private))
    if settings.builds_fake_gpus:  # apart, so that `latest` stays the last benchmark
        folder, run_id = folder / "fake-gpu", None
    with runs.opening(folder):
        runs.check_alone(folder, run_id, nodes if measures and not settings.traits.queues else ())
        # A preflight that passes has no results, so `latest` stays with the run that has.
        is_aside = task.only_checks and runs.latest_has_launched(folder)
        info["controller"] = runs.this_controller(measures)
        run = RunFolder.create(
            folder, run_id, not is_aside, inventory=inventory, nodes=nodes, **info
        )
        keeping.note(task, run)
        return run


def _earlier_run(task: Task) -> tuple[RunFolder | None, RunFolder | None]:
    """The run to resume, and the one to inherit from. They are read before `latest` moves."""
    settings = task.settings
    unfinished = resume.find(settings.output.folder, settings.output.resume)
    if unfinished or not settings.wants_suspects or settings.is_elastic:
        return unfinished, unfinished
    return None, suspects.last_run(settings.output.folder)


def _baseline(task: Task, earlier: RunFolder | None) -> Baseline | None:
    written = task.settings.baseline
    if not written:
        return None
    if not task.settings.criteria.judge_speed:
        raise NixlopsError("nixlops_baseline is set, but nixlops_judge_speed is false")
    # The name may be `latest`, which has moved since.
    is_same = earlier and earlier.info["settings"].get("nixlops_baseline") == repr(written)
    if earlier and is_same and (stored := earlier.baseline):
        return stored
    places = (paths.expanded(written), task.settings.output.folder / written)
    return load_baseline(next(filter(paths.exists, places), places[0]), task.settings.criteria)


def _suspects(task: Task, earlier: RunFolder) -> object:
    before, now = earlier.info["settings"], task.settings.run_wide[SUITE]
    is_chosen = task.is_set("nixlops_suite") or task.is_set("nixlops_options")
    if not is_chosen and not resume.is_same(SUITE, before.get(SUITE, now), now):
        raise NixlopsError(f"run {earlier.info['run_id']} had another {SUITE}; give it again")
    return suspects.of_run(earlier, bool(task.settings.links.rails))


def _check_benchmark(task: Task, nodes: list[str]) -> None:
    settings, extra = task.settings, task.play.extra_variables
    pairs, traits = settings.tests.pairs, settings.traits
    are_known = settings.tests_links and pairs != SUSPECTS and not settings.tests.has_sides
    limits.check_nodes(len(nodes), pairs if are_known else None)
    if settings.is_kv and settings.engine.name == "nixlbench":
        raise NixlopsError(NOT_NIXLBENCH)
    if settings.tests.suspects and "nixlops_pairs" in extra:
        raise NixlopsError("nixlops_suspects and nixlops_pairs both choose the pairs; give one")
    load.check_request(settings, len(nodes))
    if traits.unseen:
        engine = settings.engine.name if traits.why_no_image else choice.engine(task)
        unseen.valid_cases(settings, engine, {0, 1})
    is_overruled = "nixlops_expected_gb_s" in extra and "nixlops_judge_speed" not in extra
    if is_overruled and settings.links.expected_gb_s and not settings.criteria.judge_speed:
        raise NixlopsError("nixlops_expected_gb_s is given, but nixlops_judge_speed is false")


def _nodes(task: Task, earlier: RunFolder | None) -> tuple[list[str], list[str]]:
    """All of the inventory, and those to test. Both are empty if a cluster is to choose."""
    inventory, nodes = selection.of_play(task)
    if task.settings.traits.once and (task.stands_in or inventory == ["localhost"]):
        inventory = nodes = []
    elif task.stands_in:
        raise NixlopsError(NO_NODES)
    named = registry.requested(task).check_request(inventory, earlier)
    return (named, named) if named else (inventory, nodes)


def _without_effect(task: Task) -> list[str]:
    """An inventory may hold the variables of several suites."""
    warnings = []
    given = [name for name in task.play.extra_variables if name.startswith(_OF_KV)]
    if given and not task.settings.is_kv:
        if not (task.is_set("nixlops_suite") or task.settings.is_elastic):
            raise NixlopsError(f"{given[0]} is given, but no suite; add nixlops_suite=kv")
        warnings.append(f"{listed(given)}, since the suite is not kv")
    if unused := task.settings.tests.unused:
        warnings.append(f"{listed(unused)} of nixlops_options, since the model sizes the suite kv")
    for warning in warnings:
        task.warn(f"Ignored: {warning}.")
    return warnings


def _write_inheritance(task: Task, run: RunFolder) -> None:
    """The later tasks read it. With the model's sizes in it, they need neither file nor Hub."""
    request = task.settings.tests.kv
    if task.inheritance or request or task.settings.traits.in_pods:  # whose profile is to come
        stored = task.inheritance or inheritance.Inheritance(given={}, fallback={}, by_node={})
        pinned = {PINNED: asdict(request.cache)} if request else {}
        task.inherit({**stored, "given": stored["given"] | pinned})
        write_json(run.inheritance_file, task.inheritance)


def open_run(task: Task) -> None:
    task.opened = {}  # of a run that this playbook has opened before
    task.inherit(None)
    task.play.check_in_step()
    ignored = task.check_variables(task.play_hosts)
    unfinished, earlier = _earlier_run(task)
    if earlier:
        inherited = inheritance.of_run(earlier, task.is_set)
        if not unfinished:
            inherited["given"].pop("nixlops_pairs", None)
            inherited["given"].pop("nixlops_suspects", None)
        if (cluster := earlier.cluster) and cluster.get("profile"):
            inherited["given"][FOUND] = cluster["profile"]
        task.inherit(inherited)
    settings = task.settings
    settings.check(*OF_NODE, "toolkit")
    chosen = unfinished.info.get("suspects") if unfinished else None
    info = settle(task, *_nodes(task, earlier), chosen)
    inventory, nodes = info.pop("inventory"), info.pop("nodes")
    info |= dict(zip(("given", "withheld"), task.bequest(), strict=True))
    ignored += _without_effect(task)
    info |= {"misspelt": ignored} if ignored else {}
    info |= {"login": login} if (login := registry.requested(task).login()) else {}
    baseline = None
    if settings.elastic:
        limits.check_nodes(len(nodes))
        info["elastic"] = settings.elastic
    else:
        _check_benchmark(task, nodes)
        info["criteria"], baseline = asdict(settings.criteria), _baseline(task, earlier)
    if unfinished:
        resume.check_request(unfinished, settings.run_wide, info.get("elastic"))
        resume.check_nodes(unfinished, nodes or unfinished.info["nodes"])
        info["resumes"] = str(unfinished.path)
        info |= {"suspects": chosen} if chosen else {}
    elif earlier:
        info["suspects"] = _suspects(task, earlier)
    earlier_id = earlier and earlier.info["run_id"]
    run = create_run(task, inventory, nodes, **info)
    if baseline:
        write_json(run.baseline_file, baseline)
    _write_inheritance(task, run)
    for note in settings.tests.kv.cache.notes if settings.tests.kv else ():
        task.say(note)
    if earlier:
        task.say(f"Settings that are not given again are those of run {earlier_id}.")
    traits = settings.traits
    with_workers = bool(traits.unseen) and (settings.launch.preflight_workers or traits.queues)
    task.open(run, new=True, image_only=False, with_workers=with_workers)
