"""The `host` launcher: start a node's worker, hand it the plan, follow it and remove it."""

import base64
import contextlib
import json
import time

from ...module_utils.errors import NixlopsError
from ...module_utils.names import slug
from ...module_utils.schedule import time_limit
from ...module_utils.worker import layout
from ..plan.planner import needs_etcd, probe_wheel
from . import bundle, setup
from .context import Step, Unreachable
from .records import Filer

_POLL_SECONDS = 15
_RECONNECT_PAUSES = (1, 4)


def _beside_worker(step: Step, command: str, request: object) -> str:
    python = step.run.inspection(step.node)["facts"]["python"]
    workspace = step.run.state(step.node)["workspace"]
    return step.command([python, "-I", f"{workspace}/{layout.BUNDLE}", command], request)


def start_worker(step: Step) -> None:
    if not setup.takes_part(step):
        return
    access = None
    if needs_etcd(step.plan):
        shared = step.run.etcd
        access = step.settings.etcd or (shared["access"] if shared else None)
        if access is None:
            raise NixlopsError("the run has no etcd; the role nixlops_etcd must come first")
    config = layout.Config(
        token=step.run.info["token"],
        node=step.node,
        address=setup.address(step) if access else None,
        port_range=step.settings.port_range,
        etcd=access,
        patience=setup.patience(step),
    )
    path = setup.workspace_path(step, f"node-{slug(step.node)}")
    step.run.update_state(step.node, {"workspace": path})  # first, so that clean-up finds it
    code = base64.b64encode(bundle.build()).decode()
    step.module("worker_process", state="started", path=path, bundle=code, config=config)
    step.run.update_state(step.node, {"working": True})


def hand_over(step: Step) -> None:
    if not setup.takes_part(step):
        return
    facts = step.run.inspection(step.node)["facts"]
    is_probe = step.plan["engine"] == "probe"
    packages = step.run.state(step.node).get("probe_packages")
    stage = layout.Stage(
        plan=step.plan,
        executable=str(facts["probe"]["python"] if is_probe else facts["nixlbench"]["path"]),
        probe_packages=packages,
        probe_module=probe_wheel(facts).replace("-", "_") if packages else None,
        install_dir=step.settings.optional("install_dir"),
        env=step.settings.env,
        secrets=step.settings.secrets,
    )
    _beside_worker(step, "submit", stage)


def _poll(step: Step, filer: Filer, wait: int) -> str:
    """File the next records, and return the worker's state."""
    state = step.run.state(step.node)
    offset, expected = state.get("offset", 0), state.get("next_record", 0)
    output = _beside_worker(step, "follow", {"offset": offset, "wait": wait})
    lines = [line.rstrip("\r") for line in output.split("\n") if line.startswith('{"type"')]
    try:
        for line in lines[:-1]:
            record = json.loads(line)
            if record["seq"] != expected:
                raise NixlopsError(f"record {expected} of the worker is missing")
            filer.file(record)
            offset, expected = offset + len(line) + 1, expected + 1
        return str(json.loads(lines[-1])["state"])
    except (ValueError, LookupError, TypeError) as error:
        raise NixlopsError(f"record {expected} of the worker is unreadable: {error!r}") from error
    finally:
        step.run.update_state(step.node, {"offset": offset, "next_record": expected})


def _poll_with_retries(step: Step, filer: Filer) -> str:
    for pause in _RECONNECT_PAUSES:
        with contextlib.suppress(Unreachable):
            return _poll(step, filer, _POLL_SECONDS)
        time.sleep(pause)
    return _poll(step, filer, _POLL_SECONDS)


def _is_working(step: Step) -> bool:
    return not step.check_mode and step.run.state(step.node).get("working", False)


def fetch(step: Step) -> None:
    """File the worker's records as they come, until its last."""
    if not _is_working(step):
        return
    filer = Filer(step.run, step.plan, step.node, step.say)
    deadline = time.monotonic() + setup.patience(step) + time_limit(step.plan)
    while True:
        worker_state = _poll_with_retries(step, filer)
        if not _is_working(step):
            return
        if worker_state in ("gone", "frozen") or time.monotonic() > deadline:
            cause = {"gone": "died", "frozen": "froze"}.get(worker_state, "ran out of time")
            raise NixlopsError(f"the worker {cause} before it had finished")


def follow(step: Step) -> None:
    if setup.takes_part(step):
        fetch(step)


def remove_worker(step: Step) -> None:
    path = step.run.state(step.node).get("workspace")
    if not path:
        return
    if step.check_mode:
        step.result["changed"] = True
        return
    if _is_working(step):
        # The spool is about to go, and may hold the only copy of some logs.
        if step.module("worker_process", state="stopped", path=path)["exists"]:
            filer = Filer(step.run, step.plan, step.node, step.say)
            while _poll(step, filer, wait=0) == "more":
                pass
        interrupted = _is_working(step) and not step.run.problems(step.node)
        step.run.update_state(step.node, {"working": False, "stopped": interrupted})
    step.module("worker_process", state="absent", path=path)
    step.run.update_state(step.node, {"workspace": None})
