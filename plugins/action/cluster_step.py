"""Take one step that prepares a Kubernetes cluster."""

from ..plugin_utils.steps import action, clusters


class ActionModule(action.StepAction):
    steps = clusters.STEPS
    _requires_connection = False
