"""Judge the state of a node's toolkit."""

from collections.abc import Iterator, Sequence

from ...module_utils.toolkit.survey import FileState, ToolkitFacts
from ...module_utils.toolkit.verify import Trial
from ..model.checks import Check
from ..model.text import listed
from ..settings.toolkit import Toolkit
from . import system

_MANAGE_FIX = f"set {system.MANAGE}"
RESTART_FIX = "drain the node, then run toolkit.yml with nixlops_toolkit_restart=true"


def _not_checked(check: str, reason: object) -> Check:
    return Check(check, "warn", f"not checked: {reason}", "run with --become, or mend that")


def _unread(check: str, state: FileState) -> Check:
    if state["forbidden"]:
        return _not_checked(check, state["error"])
    return Check(check, "fail", str(state["error"]), "correct that file")


def _installed(facts: ToolkitFacts, options: Toolkit) -> Check:
    version, wanted = facts["toolkit"]["version"], options.version
    release = wanted and wanted.removeprefix("v").split("-")[0].split("~")[0]
    if release and version not in (None, "unknown", release):
        return Check("toolkit", "warn", f"version {version}, and not {wanted}", _MANAGE_FIX)
    missing = Check("toolkit", "fail", "nvidia-container-toolkit is not installed", _MANAGE_FIX)
    return system.installed_toolkit(facts["toolkit"]) or missing


def _runtimes(facts: ToolkitFacts) -> Iterator[Check]:
    check = "toolkit-runtime"
    if not facts["runtimes"]:
        fix = "install one, or name it in nixlops_toolkit_runtimes"
        yield Check(check, "warn", "found no container runtime in use", fix)
    for name, state in facts["runtimes"].items():
        if state["error"]:
            yield _unread(check, state)
        elif state["differing"]:
            message = f"{name} lacks NVIDIA's settings in {listed(state['differing'])}"
            yield Check(check, "fail", message, _MANAGE_FIX)
        elif state["unused"]:
            yield Check(check, "warn", f"{name}: {state['unused']}", "see its disabled_plugins")
        elif state["pending"]:
            is_ours = state["pending"].startswith(name)
            fix = RESTART_FIX if is_ours else f"review that change, and restart {name}"
            yield Check("toolkit-pending", "warn", state["pending"], fix)
        elif state["fault"]:
            yield Check(check, "fail", state["fault"], f"see journalctl -u {name}")
        elif state["unasked"]:
            yield _not_checked(check, f"the files of {name} are right, but {state['unasked']}")
        elif not state["running"]:
            yield Check(check, "warn", f"{name} is not running under systemd", "start it")
        else:
            yield Check(check, "pass", f"{name} has the runtime nvidia")


def _settings(facts: ToolkitFacts, options: Toolkit) -> Iterator[Check]:
    check, state = "toolkit-settings", facts["settings"]
    if state["error"]:
        yield _unread(check, state)
    elif state["differing"]:
        yield Check(check, "fail", f"not as wanted: {listed(state['differing'])}", _MANAGE_FIX)
    elif options.settings:
        yield Check(check, "pass", f"as wanted: {listed(options.settings)}")


def _host_gpus(facts: ToolkitFacts) -> set[str]:
    return {gpu["uuid"] for gpu in facts["gpus"]["devices"]}


def _specs(facts: ToolkitFacts, options: Toolkit) -> Iterator[Check]:
    found = list(system.stale_specs(facts["cdi_specs"], _host_gpus(facts)))
    if facts["cdi_unread"] and all(check.level == "pass" for check in found):
        yield _not_checked("cdi-spec", f"cannot read {listed(facts['cdi_unread'])}")
    elif options.cdi and not facts["cdi_specs"]:
        yield Check("cdi-spec", "fail", "there is no CDI spec", _MANAGE_FIX)
    else:
        yield from found


def state(facts: ToolkitFacts, options: Toolkit) -> Iterator[Check]:
    yield _installed(facts, options)
    yield from _runtimes(facts)
    yield from _settings(facts, options)
    yield from _specs(facts, options)


def unverified(way: str, reason: str) -> Check:
    fix = "see nixlops_toolkit_verify_image; a user who may start containers must run this"
    return Check("toolkit-verify", "warn", f"{way}: not checked: {reason}", fix)


def trials(facts: ToolkitFacts, found: Sequence[Trial]) -> Iterator[Check]:
    check, on_host = "toolkit-verify", _host_gpus(facts)
    fix = "set nvidia-container-runtime.debug to a file, and read it"
    for trial in found:
        way, seen = trial["way"], set(trial["uuids"])
        if trial["untried"]:
            yield unverified(way, trial["untried"])
        elif trial["error"]:
            yield Check(check, "fail", f"{way}: {trial['error']}", fix, faulty=True)
        elif seen != on_host:
            message = f"{way}: lists {len(seen & on_host)} of the host's {len(on_host)} GPU(s)"
            others = f", and {len(seen - on_host)} that it does not have" if seen - on_host else ""
            yield Check(check, "fail", message + others, fix, faulty=True)
        else:
            yield Check(check, "pass", f"{way}: lists the host's {len(on_host)} GPU(s)")
