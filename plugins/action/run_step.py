"""Take one step of a run on the controller."""

from typing import ClassVar

from ..plugin_utils.launchers.registry import TRAITS
from ..plugin_utils.phases import (
    benchmark,
    cleanup,
    collect,
    containers,
    finding,
    holding,
    image,
    opening,
    outcome,
    preflight,
    verdict,
)
from ..plugin_utils.task.action import StepAction


class ActionModule(StepAction):
    launchers = TRAITS
    steps: ClassVar = {
        "check_inventory": opening.check_inventory,
        "open": opening.open_run,
        "find": finding.find_run,
        "find_leftovers": finding.find_leftovers,
        "plan": preflight.plan,
        "prepare_image": image.prepare,
        "assign_builds": image.assign,
        "confirm_image": image.confirm,
        "render": containers.render,
        "choose_image": containers.choose_image,
        "plan_containers": holding.plan_tests,
        "launch": benchmark.launch,
        "plan_retests": holding.plan_retests,
        "report": collect.report,
        "confirm_clean": cleanup.confirm_clean,
        "verdict": verdict.give,
        "defer_failures": outcome.defer_failures,
        "outcome": outcome.tell,
    }
    _requires_connection = False
