"""Take one step that prepares a Kubernetes cluster."""

from typing import ClassVar

from ..plugin_utils.lab.fake_gpu import install as fake_gpus
from ..plugin_utils.lab.gpu_stack import install as gpu_stack
from ..plugin_utils.lab.kind.steps import confirm_cluster
from ..plugin_utils.launchers.registry import TRAITS
from ..plugin_utils.task.action import StepAction


class ActionModule(StepAction):
    launchers = TRAITS
    steps: ClassVar = {
        "confirm_kind": confirm_cluster,
        "provide_stack": lambda task: gpu_stack.Installer(task).run(),
        "check_fake_gpus": lambda task: fake_gpus.Installer(task).check(),
        "deploy_fake_gpus": lambda task: fake_gpus.Installer(task).deploy(),
    }
    _requires_connection = False
