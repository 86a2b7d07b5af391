"""Take one step of the toolkit phase."""

from typing import ClassVar

from ..plugin_utils.launchers.registry import TRAITS
from ..plugin_utils.phases import toolkit
from ..plugin_utils.task.action import StepAction


class ActionModule(StepAction):
    launchers = TRAITS
    steps: ClassVar = {
        "choose": toolkit.choose,
        "configure": toolkit.configure,
        "restart": toolkit.restart,
        "check": toolkit.check,
        "report": toolkit.report,
    }
