"""The role `nixlops_toolkit`. It needs no run, and adds its findings to one that is open."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...module_utils.errors import NixlopsError
from ...module_utils.toolkit.survey import ToolkitFacts
from ..checks import gpus
from ..checks import toolkit as judge
from ..model.checks import Check, with_levels, without_failures
from ..model.text import listed
from ..report.checks import checks_text
from ..store.files import read_json, update_json, write_json
from ..store.toolkit_notes import notes_file
from ..task.task import NO_NODES, Task
from . import checking, planning

_NO_GPUS_WANTED = "nixlops_gpus is none"
_KIND_NODE = "_nixlops_kind_node"  # the container of a host that kind.yml adds


def _notes(task: Task) -> Path:
    return notes_file(task.play.private_dir, task.node)


def _stop_sign(task: Task) -> Path:
    """Is there during a restart, and stays after one that has failed."""
    return task.play.private_dir / "toolkit-restart.json"


def _has_run(task: Task) -> bool:
    return bool(task.opened) and task.node in task.run.info["nodes"]


def _note(task: Task, checks: Iterable[Check]) -> None:
    own = with_levels(
        (replace(check, node=task.node) for check in checks), task.settings.preflight.levels
    )
    earlier = read_json(_notes(task)).get("checks", [])
    update_json(_notes(task), {"checks": earlier + [asdict(check) for check in own]})


def _host_facts(task: Task, node: str) -> Any:
    inspection = task.run.inspection(node)
    return task.run.docker_host(node) or (inspection and inspection["facts"])


def why_idle(task: Task) -> str | None:
    """Where preflight alone shows that the phase applies to no node of the run."""
    if task.traits.why_no_toolkit:
        return task.traits.why_no_toolkit
    found = (_host_facts(task, node) for node in task.run.healthy_nodes())
    if any(facts and facts["gpus"]["devices"] for facts in found):
        return None
    return _NO_GPUS_WANTED if task.settings.preflight.gpus == 0 else "no GPU"


def _why_not(task: Task) -> str | None:
    if _has_run(task) and task.run.problems(task.node):
        return "it has failed preflight"  # perhaps for its variables
    task.settings.check("launcher", "toolkit", "preflight")
    if cause := task.settings.traits.why_no_toolkit:
        return cause
    if task.stands_in:
        raise NixlopsError(NO_NODES)
    if task.settings.preflight.gpus == 0:
        return _NO_GPUS_WANTED
    if not _has_run(task):
        return "not in this run" if task.opened and not task.opened["image_only"] else None
    facts = _host_facts(task, task.node)
    if not facts["gpus"]["devices"]:
        return "no GPU"
    is_of_use = facts["stack"]["runtimes"] or task.settings.toolkit.manage
    return None if is_of_use else "no container runtime"


def choose(task: Task) -> None:
    """Checks a node at once, unless `manages` asks for the tasks that need root."""
    task.check_variables()
    skipped, variables = _why_not(task), task.variables
    # Extra variables could lead the tasks that are meant for a kind node to a real host.
    if _KIND_NODE in variables and (
        task.play.transport != "nixlops.bench.kind_node"
        or variables["ansible_host"] != variables[_KIND_NODE]
    ):
        raise NixlopsError("run kind.yml without -e ansible_connection or ansible_host")
    write_json(_notes(task), {"skipped": skipped})
    task.result["manages"] = not skipped and task.settings.toolkit.manage
    if not task.result["manages"]:
        check(task)


def _on_node(action: Callable[[Task], None]) -> Callable[[Task], None]:
    """A failure ends the phase for this node, while the others go on."""

    def run(task: Task) -> None:
        noted = read_json(_notes(task))
        if noted["skipped"] or noted.get("failed"):
            return
        try:
            action(task)
        except NixlopsError as error:
            update_json(_notes(task), {"failed": True})
            _note(task, [Check("toolkit-error", "fail", str(error))])
            task.result["problem"] = str(error)

    return run


def _read(task: Task) -> ToolkitFacts | None:
    """None for a node that is to be left alone."""
    options = task.settings.toolkit
    facts: ToolkitFacts = task.module(
        "toolkit_info",
        cdi=options.cdi,
        runtimes=options.runtimes,
        set_as_default=options.set_as_default,
        settings=options.settings,
        smi_timeout=task.settings.preflight.smi_timeout,
    )["toolkit"]
    skipped = None
    if operator := facts["toolkit"]["operator"]:
        skipped = f"the GPU Operator manages its toolkit ({operator})"
    elif facts["gpus"]["error"]:
        _note(task, gpus.fault(facts["gpus"]))
        skipped = "its GPU driver is broken"
    elif not facts["gpus"]["devices"]:
        skipped = "no GPU"
        if task.settings.preflight.gpus:
            message = f"has no GPU, but nixlops_gpus is {task.settings.preflight.gpus}"
            _note(task, [Check("gpu-count", "fail", message, "repair it", faulty=True)])
    update_json(_notes(task), {"skipped": skipped, "facts": facts})
    return None if skipped else facts


def _apply(task: Task, facts: ToolkitFacts, disrupt: bool) -> bool:
    """Returns whether anything is pending."""
    options = task.settings.toolkit
    installed = task.module(
        "toolkit_packages",
        disrupt=disrupt,
        key_url=options.key_url,
        repository=options.repository,
        version=options.version,
    )
    results = [installed]
    update_json(_notes(task), {"put_off": installed.get("pending")})
    if not installed.get("version"):
        return True
    if options.settings:
        task.module("toolkit_config", settings=options.settings)
    is_installed = facts["toolkit"]["version"] or not task.check_mode
    if is_installed and (options.cdi or facts["cdi_specs"]):
        task.module("cdi_spec", create=options.cdi)
    for runtime in facts["runtimes"]:
        wanted = {"set_as_default": options.set_as_default, "cdi": options.cdi}
        results.append(task.module("runtime_config", runtime=runtime, restart=disrupt, **wanted))
    return any(result.get("pending") for result in results)


@_on_node
def configure(task: Task) -> None:
    facts = _read(task)
    if facts is None:
        return
    states = (*facts["runtimes"].values(), facts["settings"])
    if errors := [state["error"] for state in states if state["error"]]:
        raise NixlopsError(f"nothing was changed: {'; '.join(errors)}")
    # The workers of a kind cluster of ours need not take turns.
    at_once = _KIND_NODE in task.variables
    task.result["restarts"] = _apply(task, facts, disrupt=at_once) and task.settings.toolkit.restart


@_on_node
def restart(task: Task) -> None:
    if failed := read_json(_stop_sign(task)):
        message = f"not restarted, since the restart on {failed} has failed"
        _note(task, [Check("toolkit-pending", "warn", message, "repair that node first")])
    elif task.check_mode:
        task.result["changed"] = True
    else:
        write_json(_stop_sign(task), task.node)
        _apply(task, read_json(_notes(task))["facts"], disrupt=True)
        _stop_sign(task).unlink()


def _verified(task: Task, facts: ToolkitFacts) -> Iterator[Check]:
    options = task.settings.toolkit
    if not (options.verify_image and facts["toolkit"]["version"]) or task.check_mode:
        return
    for runtime, state in facts["runtimes"].items():
        if state["error"] or state["differing"] or state["unused"]:
            continue
        if runtime == "crio":
            yield Check("toolkit-verify", "warn", "crio: not checked", "start a pod with a GPU")
            continue
        found = task.module(
            "toolkit_verify",
            cdi=options.cdi,
            image=options.verify_image,
            pull=options.manage,
            runtime=runtime,
            smi_timeout=task.settings.preflight.smi_timeout,
            volume_mounts=facts["volume_mounts"],
        )
        yield from judge.trials(facts, found["trials"])


@_on_node
def check(task: Task) -> None:
    put_off, facts = read_json(_notes(task)).get("put_off"), _read(task)
    if facts is None:
        return
    found = [*judge.state(facts, task.settings.toolkit), *_verified(task, facts)]
    if put_off:
        found.append(Check("toolkit-pending", "warn", put_off, judge.RESTART_FIX))
    # --check has made none of the changes. And a run has itself tested what it needs of a toolkit.
    if task.check_mode if task.settings.toolkit.manage else _has_run(task):
        found = without_failures(found)
    _note(task, found)


def report(task: Task) -> None:
    notes: dict[str, Any] = {
        node: read_json(notes_file(task.play.private_dir, node), {}) for node in task.play_hosts
    }
    skipped = defaultdict(list)
    for node, noted in notes.items():
        skipped[noted.get("skipped")].append(node)
    for reason, nodes in skipped.items():
        if reason:
            where = "" if len(nodes) == len(notes) else f" on {listed(nodes, 3)}"
            task.say(f"Toolkit phase skipped{where}: {reason}.")
    checks = [Check(**stored) for noted in notes.values() for stored in noted.get("checks", [])]
    if _has_run(task):
        checking.record(task, checks)
        planning.spare_tasks(task)  # anew, since that may have taken nodes out
        return
    if checks:
        task.say(checks_text(checks, len(notes)))
    if failed := [str(check.node) for check in checks if check.level == "fail"]:
        raise NixlopsError(f"the toolkit phase failed on {listed(failed)}")
    cause = task.settings.traits.why_no_toolkit
    if cause and task.settings.toolkit.manage and not task.opened:
        raise NixlopsError(f"nothing was configured: {cause}")
