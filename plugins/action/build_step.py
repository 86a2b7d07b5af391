"""Take one step of a run on a build host."""

from ..plugin_utils.phases import builds
from ..plugin_utils.task import action


class ActionModule(action.StepAction):
    steps = builds.STEPS
