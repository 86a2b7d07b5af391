"""The `nixlops_toolkit_*` variables of one host, checked and typed."""

from collections.abc import Callable
from typing import TypeVar

from ...module_utils.containers.reference import Reference
from ...module_utils.errors import NixlopsError
from ...module_utils.toolkit import configure, packages, settings
from . import values
from .groups import Variables
from .variables import PREFIX

Given = TypeVar("Given")
Checked = TypeVar("Checked")


def _checked(name: str, check: Callable[[Given], Checked], value: Given | None) -> Checked | None:
    try:
        return None if value is None else check(value)
    except NixlopsError as error:
        raise NixlopsError(f"{PREFIX}{name}: {error}") from error


class ToolkitOptions:
    def __init__(self, variables: Variables) -> None:
        def flag(name: str) -> bool:
            return values.boolean(*variables.raw(name))

        def text(name: str, check: Callable[[str], object]) -> str | None:
            value = variables.optional(name)
            _checked(name, check, value)
            return value

        self.manage = flag("toolkit_manage")
        self.restart = flag("toolkit_restart")
        self.set_as_default = flag("toolkit_set_as_default")
        self.cdi = flag("toolkit_cdi")
        self.version = text("toolkit_version", packages.checked_version)
        self.repository = text("toolkit_repository", packages.checked_url)
        self.key_url = text("toolkit_key_url", packages.checked_url)
        self.verify_image = text("toolkit_verify_image", Reference.parse)
        keys = values.mapping(*variables.raw("toolkit_settings"))
        self.settings = _checked("toolkit_settings", settings.checked, keys) or {}
        self.runtimes = self._runtimes(*variables.raw("toolkit_runtimes"))

    @staticmethod
    def _runtimes(name: str, written: object) -> list[str] | None:
        """None leaves the choice to the node."""
        words = [word.lower().replace("cri-o", "crio") for word in values.words(name, written)]
        if not words:
            raise NixlopsError(f"{name} is empty; use auto, or any of docker, containerd, crio")
        if words == ["auto"]:
            return None
        return list(dict.fromkeys(values.choice(name, word, configure.RUNTIMES) for word in words))
