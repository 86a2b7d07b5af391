"""The steps that prepare a cluster. They run on the controller, and belong to no benchmark."""

from collections.abc import Callable

from ..phases.kubernetes import require_sdk
from ..task.task import Step
from .kind import steps as kind


def _provide_stack(step: Step) -> None:
    require_sdk()
    from .gpu_stack.install import Installer

    Installer(step).run()


def _fake_gpus(name: str) -> Callable[[Step], None]:
    def run(step: Step) -> None:
        require_sdk()
        from .fake_gpu.install import Installer

        getattr(Installer(step), name)()

    return run


STEPS: dict[str, Callable[[Step], None]] = {
    "confirm_kind": kind.confirm_cluster,
    "provide_stack": _provide_stack,
    "check_fake_gpus": _fake_gpus("check"),
    "deploy_fake_gpus": _fake_gpus("deploy"),
}
