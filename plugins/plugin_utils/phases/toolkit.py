"""The toolkit phase. It needs no run, and adds its findings to one that is open."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ...module_utils.toolkit.survey import ToolkitFacts
from ..checks import gpus
from ..checks import toolkit as judge
from ..model.checks import Check, with_levels, without_failures
from ..model.text import listed
from ..report.checks import checks_text
from ..settings import values
from ..store.files import read_json, update_json, write_json
from ..task.task import KIND_NODE, NO_NODES, STAND_IN, Step, private_dir
from . import checking

_OUT_OF_REACH = {
    "kubernetes": "the launcher kubernetes reaches no node's host; "
    "run toolkit.yml with an SSH inventory, or use the GPU Operator",
    "slurm": "the launcher slurm has no SSH to the nodes; run toolkit.yml with an SSH inventory",
}


def _notes(node: str) -> Path:
    return private_dir() / "toolkit" / f"{slug(node)}.json"


def has_visited(node: str) -> bool:
    return _notes(node).exists()


def _stop_sign() -> Path:
    """Is there during a restart, and stays after one that has failed."""
    return private_dir() / "toolkit-restart.json"


def _has_run(step: Step) -> bool:
    return bool(step.opened) and step.node in step.run.info["nodes"]


def _note(step: Step, checks: Iterable[Check]) -> None:
    own = with_levels((replace(check, node=step.node) for check in checks), step.variables.levels)
    earlier = read_json(_notes(step.node)).get("checks", [])
    update_json(_notes(step.node), {"checks": earlier + [asdict(check) for check in own]})


def _why_not(step: Step) -> str | None:
    if cause := _OUT_OF_REACH.get(values.text(*step.variables.raw("launcher")).strip().lower()):
        return cause
    if STAND_IN in step.templated:
        raise NixlopsError(NO_NODES)
    if step.variables.gpus == 0:
        return "nixlops_gpus is none"
    if not _has_run(step):
        return None
    if step.run.problems(step.node):
        return "it has failed preflight"
    facts = step.run.docker_host(step.node) or step.run.inspection(step.node)["facts"]
    if not facts["gpus"]["devices"]:
        return "no GPU"
    return None if facts["stack"]["runtimes"] or step.toolkit.manage else "no container runtime"


def choose(step: Step) -> None:
    """Checks the variables. `acts` and `manages` choose the role's further tasks."""
    step.check_variables()
    options, skipped = step.toolkit, _why_not(step)
    if KIND_NODE in step.templated and not step.reaches_own_container:
        raise NixlopsError("run kind.yml without -e ansible_connection or ansible_host")
    step.variables.levels, step.variables.smi_timeout  # noqa: B018 - checked before any change
    write_json(_notes(step.node), {"skipped": skipped})
    step.result.update(acts=not skipped, manages=options.manage and not skipped)


def _read(step: Step) -> ToolkitFacts | None:
    """None for a node that is to be left alone."""
    options = step.toolkit
    facts: ToolkitFacts = step.module(
        "toolkit_info",
        cdi=options.cdi,
        runtimes=options.runtimes,
        set_as_default=options.set_as_default,
        settings=options.settings,
        smi_timeout=step.variables.smi_timeout,
    )["toolkit"]
    skipped = None
    if operator := facts["toolkit"]["operator"]:
        skipped = f"the GPU Operator manages its toolkit ({operator})"
    elif facts["gpus"]["error"]:
        _note(step, gpus.fault(facts["gpus"]))
        skipped = "its GPU driver is broken"
    elif not facts["gpus"]["devices"]:
        skipped = "no GPU"
        if step.variables.gpus:
            message = f"has no GPU, but nixlops_gpus is {step.variables.gpus}"
            _note(step, [Check("gpu-count", "fail", message, "repair it", faulty=True)])
    update_json(_notes(step.node), {"skipped": skipped, "facts": facts})
    return None if skipped else facts


def _apply(step: Step, facts: ToolkitFacts, disrupt: bool) -> bool:
    """Returns whether anything is pending."""
    options = step.toolkit
    installed = step.module(
        "toolkit_packages",
        disrupt=disrupt,
        key_url=options.key_url,
        repository=options.repository,
        version=options.version,
    )
    results = [installed]
    update_json(_notes(step.node), {"put_off": installed.get("pending")})
    if not installed.get("version"):
        return True
    if options.settings:
        step.module("toolkit_config", settings=options.settings)
    is_installed = facts["toolkit"]["version"] or not step.check_mode
    if is_installed and (options.cdi or facts["cdi_specs"]):
        step.module("cdi_spec", create=options.cdi)
    for runtime in facts["runtimes"]:
        wanted = {"set_as_default": options.set_as_default, "cdi": options.cdi}
        results.append(step.module("runtime_config", runtime=runtime, restart=disrupt, **wanted))
    return any(result.get("pending") for result in results)


def configure(step: Step) -> None:
    facts = _read(step)
    if facts is None:
        return
    states = (*facts["runtimes"].values(), facts["settings"])
    if errors := [state["error"] for state in states if state["error"]]:
        raise NixlopsError(f"nothing was changed: {'; '.join(errors)}")
    # The workers of a kind cluster of ours need not take turns.
    at_once = KIND_NODE in step.templated
    step.result["restarts"] = _apply(step, facts, disrupt=at_once) and step.toolkit.restart


def restart(step: Step) -> None:
    if failed := read_json(_stop_sign()):
        message = f"not restarted, since the restart on {failed} has failed"
        _note(step, [Check("toolkit-pending", "warn", message, "repair that node first")])
    elif step.check_mode:
        step.result["changed"] = True
    else:
        write_json(_stop_sign(), step.node)
        _apply(step, read_json(_notes(step.node))["facts"], disrupt=True)
        _stop_sign().unlink()


def _verified(step: Step, facts: ToolkitFacts) -> Iterator[Check]:
    options = step.toolkit
    if not (options.verify_image and facts["toolkit"]["version"]) or step.check_mode:
        return
    for runtime, state in facts["runtimes"].items():
        if state["error"] or state["differing"] or state["unused"]:
            continue
        if runtime == "crio":
            yield Check("toolkit-verify", "warn", "crio: not checked", "start a pod with a GPU")
            continue
        found = step.module(
            "toolkit_verify",
            cdi=options.cdi,
            image=options.verify_image,
            pull=options.manage,
            runtime=runtime,
            smi_timeout=step.variables.smi_timeout,
            volume_mounts=facts["volume_mounts"],
        )
        yield from judge.trials(facts, found["trials"])


def check(step: Step) -> None:
    put_off, facts = read_json(_notes(step.node)).get("put_off"), _read(step)
    if facts is None:
        return
    found = [*judge.state(facts, step.toolkit), *_verified(step, facts)]
    if put_off:
        found.append(Check("toolkit-pending", "warn", put_off, judge.RESTART_FIX))
    # --check has made none of the changes. And a run has itself tested what it needs of a toolkit.
    if step.check_mode if step.toolkit.manage else _has_run(step):
        found = without_failures(found)
    _note(step, found)


def report(step: Step) -> None:
    notes: dict[str, Any] = {node: read_json(_notes(node), {}) for node in step.play_hosts}
    skipped = defaultdict(list)
    for node, noted in notes.items():
        skipped[noted.get("skipped")].append(node)
    for reason, nodes in skipped.items():
        if reason:
            where = "" if len(nodes) == len(notes) else f" on {listed(nodes, 3)}"
            step.say(f"Toolkit phase skipped{where}: {reason}.")
    checks = [Check(**stored) for noted in notes.values() for stored in noted.get("checks", [])]
    if _has_run(step):
        checking.record(step, checks)
        return
    if checks:
        step.say(checks_text(checks, len(notes)))
    if failed := [str(check.node) for check in checks if check.level == "fail"]:
        raise NixlopsError(f"the toolkit phase failed on {listed(failed)}")
    for cause in _OUT_OF_REACH.values():
        if skipped[cause] and step.toolkit.manage and not step.opened:
            raise NixlopsError(f"nothing was configured: {cause}")


def _on_node(action: Callable[[Step], None]) -> Callable[[Step], None]:
    """A failure ends the phase for this node, while the others go on."""

    def run(step: Step) -> None:
        noted = read_json(_notes(step.node))
        if noted["skipped"] or noted.get("failed"):
            return
        try:
            action(step)
        except NixlopsError as error:
            update_json(_notes(step.node), {"failed": True})
            _note(step, [Check("toolkit-error", "fail", str(error))])
            step.result["problem"] = str(error)

    return run


STEPS: dict[str, Callable[[Step], None]] = {
    "choose": choose,
    "configure": _on_node(configure),
    "restart": _on_node(restart),
    "check": _on_node(check),
    "report": report,
}
