"""Take one step of a run on a node."""

from ..plugin_utils.steps import action, nodes


class ActionModule(action.StepAction):
    steps = nodes.STEPS
