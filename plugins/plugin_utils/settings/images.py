"""Which image to build or use, and the registry that holds it."""

import re
from dataclasses import dataclass, field
from typing import Any

from ...module_utils.containers.build import FAKE_GPU
from ...module_utils.containers.reference import Reference
from ...module_utils.contract.names import ARCHITECTURES, GO_ARCHITECTURES
from ...module_utils.errors import NixlopsError
from . import values
from .variables import Group, variable

VERSION = r"\d+\.\d+\.\d+(?:-[\w.]+)?"
_REPOSITORIES = {"nixlbench": "nixlbench", "probe": "nixl-probe", FAKE_GPU: "nixlops-fake-gpu"}
_OWN_OPTIONS = ("arch", "tag", "ucx", "nixl", "base-image", "base-image-tag", "no-cache")
_SPELLINGS = {**ARCHITECTURES, **{name: name for name in GO_ARCHITECTURES}, "x86-64": "x86_64"}


def registry(name: str, written: Any) -> str:
    """Without a scheme; empty if there is none."""
    return re.sub(r"^https?://", "", values.optional(name, written) or "").rstrip("/")


def _password(name: str, written: Any) -> str | None:
    """One that is read from a file ends in a line break."""
    return values.text(name, written).rstrip("\r\n") if written else None


def _architectures(name: str, written: Any) -> list[str] | None:
    words = [word.lower() for word in values.words(name, written)]
    if words in ([], ["auto"]):
        return None
    if words in (["both"], ["all"]):
        return list(GO_ARCHITECTURES)
    chosen = (_SPELLINGS.get(w) or values.choice(name, w, GO_ARCHITECTURES) for w in words)
    return list(dict.fromkeys(chosen))


def _version(name: str, written: Any) -> str | None:
    version = values.optional(name, written)
    if version and not re.fullmatch(f"v?{VERSION}", version.lower()):
        raise NixlopsError(f"{name} is {version!r}; use one such as v1.4.0")
    return version and version.lower()


def _sha256(name: str, written: Any) -> str:
    checksum = values.required(name, written).lower().removeprefix("sha256:")
    if not re.fullmatch(r"[0-9a-f]{64}", checksum):
        raise NixlopsError(f"{name} is not a SHA-256 checksum of 64 hex digits")
    return checksum


def _build_options(name: str, written: Any) -> dict[str, str]:
    options = {}
    for given, value in values.mapping(name, written).items():
        option = given.lstrip("-").replace("_", "-").lower()
        if option in _OWN_OPTIONS:
            raise NixlopsError(f"{name}: {option} has a variable of its own, or is set for you")
        options[f"--{option}"] = values.text(f"{name}: {option}", value)
        # The release's script splits its arguments at blanks, and expands wildcards.
        for argument in (f"--{option}", options[f"--{option}"]):
            if not re.fullmatch(r"[\w.,:/@=+-]+", argument, re.ASCII):
                raise NixlopsError(f"{name}: the release's build script cannot take {argument!r}")
    return options


@dataclass(frozen=True)
class Images(Group):
    given_by = "nixlops_image"

    engine: str  # that the image is to hold
    given: Reference | None = variable(values.if_set(values.image), name="image")
    base_image: Reference | None = variable(values.if_set(values.image))
    python: str = variable(values.required, name="image_python")
    registry: str = variable(registry)
    insecure: bool = variable(values.boolean, name="registry_insecure")
    username: str | None = variable(values.optional, name="registry_username")
    password: str | None = variable(_password, name="registry_password")
    architectures: list[str] | None = variable(_architectures)
    nixl_version: str | None = variable(_version)
    nixl_source: str | None = variable(values.optional)
    nixl_sha256: str | None = variable(values.if_set(_sha256))
    ucx_source: str | None = variable(values.optional)
    ucx_sha256: str | None = variable(values.if_set(_sha256))
    build_options: dict[str, str] = variable(_build_options)
    probe_wheel: str = variable(values.choice, ("nixl-cu12", "nixl-cu13"))
    rebuild: bool = variable(values.boolean)
    build_timeout: int = variable(values.count, 1)
    build_disk: int | None = variable(values.if_set(values.size))

    def __post_init__(self) -> None:
        self.repository  # noqa: B018 - checked with the rest
        if bool(self.username) != bool(self.password):
            raise NixlopsError("set both nixlops_registry_username and nixlops_registry_password")
        for project, place, sha256 in (
            ("nixl", self.nixl_source, self.nixl_sha256),
            ("ucx", self.ucx_source, self.ucx_sha256),
        ):
            if place and "://" in place and not sha256:
                raise NixlopsError(
                    f"nixlops_{project}_source is a URL, so it needs nixlops_{project}_sha256"
                )

    @property
    def repository(self) -> Reference | None:
        name = f"{self.registry}/{_REPOSITORIES[self.engine]}"
        return values.image("nixlops_registry", name) if self.registry else None

    def login_arguments(self, image: Reference) -> dict[str, str]:
        """The login goes only to the registry that it was given for."""
        meant = self.repository or self.given
        if self.username and self.password and meant and meant.host == image.host:
            return {"username": self.username, "password": self.password}
        return {}


@dataclass(frozen=True)
class FakeGpuImages(Images):
    given_by = "nixlops_fake_gpu_image"

    given: Reference | None = variable(values.if_set(values.image), name="fake_gpu_image")
    base_image: Reference | None = variable(values.if_set(values.image), name="fake_gpu_base_image")
    python: str = field(default="python3", kw_only=True)
