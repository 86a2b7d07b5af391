"""The `nixlops_toolkit_*` variables of one host."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ...module_utils.errors import NixlopsError, about
from ...module_utils.toolkit import configure, packages
from ...module_utils.toolkit.settings import checked as checked_settings
from . import values
from .variables import Group, variable


def _text(name: str, written: Any, check: Callable[[str], object]) -> str | None:
    if text := values.optional(name, written):
        with about(name):
            check(text)
    return text


def _settings(name: str, written: Any) -> dict[str, Any]:
    keys = values.mapping(name, written)
    with about(name):
        return checked_settings(keys)


def _runtimes(name: str, written: Any) -> list[str] | None:
    words = [word.lower().replace("cri-o", "crio") for word in values.words(name, written)]
    if not words:
        raise NixlopsError(f"{name} is empty; use auto, or any of docker, containerd, crio")
    if words == ["auto"]:
        return None
    return list(dict.fromkeys(values.choice(name, word, configure.RUNTIMES) for word in words))


@dataclass(frozen=True)
class Toolkit(Group):
    infix = "toolkit_"

    manage: bool = variable(values.boolean)
    restart: bool = variable(values.boolean)
    set_as_default: bool = variable(values.boolean)
    cdi: bool = variable(values.boolean)
    version: str | None = variable(_text, packages.checked_version)
    repository: str | None = variable(_text, packages.checked_url)
    key_url: str | None = variable(_text, packages.checked_url)
    verify_image: str | None = variable(values.if_set(values.image_name))
    settings: dict[str, Any] = variable(_settings)
    runtimes: list[str] | None = variable(_runtimes)  # None leaves the choice to the node
