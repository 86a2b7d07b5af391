"""The way in to the steps on Kubernetes. No other launcher needs its SDK or imports it."""

import importlib.util
from collections.abc import Callable

from ...module_utils.errors import NixlopsError
from ..task.task import Step


def require_sdk() -> None:
    if not importlib.util.find_spec("kubernetes"):
        raise NixlopsError("the controller lacks the Kubernetes SDK; run `pip install kubernetes`")


def inspect(step: Step) -> None:
    require_sdk()
    from ..launchers.kubernetes import preflight

    preflight.inspect(step)


def render(step: Step) -> None:
    require_sdk()
    from ..launchers.kubernetes import render

    render.render(step)


def launcher_step(name: str) -> Callable[[Step], None]:
    def run(step: Step) -> None:
        require_sdk()
        from ..launchers.kubernetes.launcher import Launcher

        if not step.check_mode or name == "remove_worker":
            getattr(Launcher(step), name)()

    return run
