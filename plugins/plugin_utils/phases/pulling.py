"""The step of the role `nixlops_containers` that ends on all nodes before any container starts."""

from ..launchers.base import Launcher
from .stopping import deploying


@deploying
def pull(launcher: Launcher) -> None:
    launcher.pull()
