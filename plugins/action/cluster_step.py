"""Take one step that prepares a Kubernetes cluster."""

from ..plugin_utils.lab import steps as clusters
from ..plugin_utils.task import action


class ActionModule(action.StepAction):
    steps = clusters.STEPS
    _requires_connection = False
