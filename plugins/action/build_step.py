"""Take one step of a run on a build host."""

from ..plugin_utils.steps import action, builds


class ActionModule(action.StepAction):
    steps = builds.STEPS
