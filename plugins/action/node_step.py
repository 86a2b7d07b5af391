"""Take one step of a run on a node."""

from ..plugin_utils.phases import nodes
from ..plugin_utils.task import action


class ActionModule(action.StepAction):
    steps = nodes.STEPS
