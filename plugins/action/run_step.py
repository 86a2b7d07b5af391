"""Take one step of a run on the controller."""

from ..plugin_utils.steps import action, controller


class ActionModule(action.StepAction):
    steps = controller.STEPS
    _requires_connection = False
