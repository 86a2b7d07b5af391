"""Take one step of a run on the controller."""

from ..plugin_utils.phases import controller
from ..plugin_utils.task import action


class ActionModule(action.StepAction):
    steps = controller.STEPS
    _requires_connection = False
