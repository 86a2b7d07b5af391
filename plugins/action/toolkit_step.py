"""Take one step of the toolkit phase."""

from ..plugin_utils.steps import action, toolkit


class ActionModule(action.StepAction):
    steps = toolkit.STEPS
