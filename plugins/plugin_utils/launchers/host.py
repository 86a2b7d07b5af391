"""The `host` launcher: start a node's worker, hand it the plan, follow it and remove it."""

import base64
import functools

from ...module_utils.contract import layout
from ...module_utils.contract.names import slug
from ...module_utils.errors import NixlopsError
from ..phases import retesting
from ..task.task import Step, Unreachable
from ..workers import bundle, messages, setup
from ..workers.records import Records


def _control(step: Step, command: str, request: object) -> str:
    python = step.run.inspection(step.node)["facts"]["python"]
    workspace = step.run.state(step.node)["workspace"]
    return step.command([python, "-I", f"{workspace}/{layout.BUNDLE}", command], request)


def start_worker(step: Step) -> None:
    config = messages.config(step)
    path = setup.workspace_path(step, f"node-{slug(step.node)}")
    step.run.update_state(step.node, {"workspace": path})  # first, so that clean-up finds it
    code = base64.b64encode(bundle.build()).decode()
    shown = {name: value for name, value in config.items() if name != "key"}
    step.module(
        "worker_process", state="started", path=path, bundle=code, config=shown, key=config["key"]
    )
    step.run.update_state(step.node, {"working": True})


def hand_over(step: Step) -> None:
    _control(step, "submit", messages.stage(step))


def retest(step: Step) -> None:
    retesting.hand_over(step, functools.partial(_control, step, "submit"))


def fetch(step: Step) -> None:
    """File the worker's records as they come, until its last."""
    if setup.is_working(step):
        Records(step).follow(functools.partial(_control, step), "end")


def remove_worker(step: Step) -> None:
    path = step.run.state(step.node).get("workspace")
    if not path:
        return
    if step.check_mode:
        step.result["changed"] = True
        return
    if setup.is_working(step):
        # The spool is about to go, and may hold the only copy of some logs.
        records = Records(step)
        if step.module("worker_process", state="stopped", path=path)["exists"]:
            records.drain(functools.partial(_control, step))
        records.give_up()
    try:
        _control(step, "remove", None)
        step.result["changed"] = True
    except Unreachable:
        raise
    except NixlopsError:  # the folder may lack the worker's code, which the slower module brings
        step.module("worker_process", state="absent", path=path)
    step.run.update_state(step.node, {"workspace": None})
