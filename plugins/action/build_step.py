"""Take one step of a run on a build host."""

from typing import ClassVar

from ..plugin_utils.launchers.registry import TRAITS
from ..plugin_utils.phases import builds
from ..plugin_utils.task.action import StepAction


class ActionModule(StepAction):
    launchers = TRAITS
    steps: ClassVar = {
        name: builds.step(name)
        for name in ("inspect", "check", "start", "finish", "push", "combine", "remove")
    }
