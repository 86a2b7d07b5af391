"""Take one step of the toolkit phase."""

from ..plugin_utils.phases import toolkit
from ..plugin_utils.task import action


class ActionModule(action.StepAction):
    steps = toolkit.STEPS
