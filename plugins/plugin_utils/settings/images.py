"""The variables that say which image to build or use, checked and typed."""

import re
from typing import Any

from ...module_utils.containers.build import FAKE_GPU
from ...module_utils.containers.reference import Reference
from ...module_utils.contract.names import ARCHITECTURES, GO_ARCHITECTURES
from ...module_utils.errors import NixlopsError
from ..images.source import Source
from . import values
from .groups import Settings

DEFAULT_VERSION = "v1.4.0"
VERSION = r"\d+\.\d+\.\d+(?:-[\w.]+)?"
_DISK_BYTES = {"nixlbench": 50 * 10**9, "probe": 2 * 10**9, FAKE_GPU: 10**9}
_REPOSITORIES = {"nixlbench": "nixlbench", "probe": "nixl-probe", FAKE_GPU: "nixlops-fake-gpu"}
_OWN_OPTIONS = ("arch", "tag", "ucx", "nixl", "base-image", "base-image-tag", "no-cache")
_SPELLINGS = {**ARCHITECTURES, **{name: name for name in GO_ARCHITECTURES}, "x86-64": "x86_64"}


def parse_image(name: str, text: str) -> Reference:
    try:
        return Reference.parse(text)
    except NixlopsError as error:
        raise NixlopsError(f"{name}: {error}") from error


class ImageOptions:
    def __init__(self, settings: Settings, for_fake_gpus: bool = False) -> None:
        self._settings = settings
        engine = "probe" if settings.engine == "probe" else "nixlbench"
        self.engine, prefix = (FAKE_GPU, "fake_gpu_") if for_fake_gpus else (engine, "")
        self.variable = f"nixlops_{prefix}image"
        self.given = self._reference(f"{prefix}image")
        self.base_image = self._reference(f"{prefix}base_image")
        self.repository = self._repository()
        self.insecure = values.boolean(*settings.raw("registry_insecure"))
        self.username = settings.optional("registry_username")
        name, password = settings.raw("registry_password")
        # A password read from a file ends in a line break.
        self.password = values.text(name, password).rstrip("\r\n") if password else None
        if bool(self.username) != bool(self.password):
            raise NixlopsError("set both nixlops_registry_username and nixlops_registry_password")
        self.architectures = self._architectures()
        self.version = self._version()
        self.nixl_source = self._source("nixl")
        self.ucx_source = self._source("ucx")
        self.script_arguments = self._script_arguments()
        self.wheel = values.choice(*settings.raw("probe_wheel"), ["nixl-cu12", "nixl-cu13"])
        self.python = "python3" if for_fake_gpus else settings.required("image_python")
        self.rebuild = values.boolean(*settings.raw("rebuild"))
        self.build_seconds = values.count(*settings.raw("build_timeout"), 1)
        disk = settings.optional("build_disk")
        self.disk = values.size(*settings.raw("build_disk")) if disk else _DISK_BYTES[self.engine]

    def _reference(self, variable: str) -> Reference | None:
        text = self._settings.optional(variable)
        return parse_image(f"nixlops_{variable}", text) if text else None

    def _repository(self) -> Reference | None:
        if not self._settings.optional("registry"):
            return None
        name = _REPOSITORIES[self.engine]
        return parse_image("nixlops_registry", f"{self._settings.registry}/{name}")

    def _architectures(self) -> list[str] | None:
        name, written = self._settings.raw("architectures")
        words = [word.lower() for word in values.words(name, written)]
        if words in ([], ["auto"]):
            return None
        if words in (["both"], ["all"]):
            return list(GO_ARCHITECTURES)
        chosen = (_SPELLINGS.get(w) or values.choice(name, w, GO_ARCHITECTURES) for w in words)
        return list(dict.fromkeys(chosen))

    def _version(self) -> str | None:
        version = self._settings.optional("nixl_version")
        if version and not re.fullmatch(f"v?{VERSION}", version.lower()):
            raise NixlopsError(f"nixlops_nixl_version is {version!r}; use one such as v1.4.0")
        return version and version.lower()

    def _source(self, project: str) -> Source | None:
        place = self._settings.optional(f"{project}_source")
        sha256 = self._settings.optional(f"{project}_sha256")
        checksum = f"nixlops_{project}_sha256"
        if sha256:
            sha256 = sha256.lower().removeprefix("sha256:")
            if not re.fullmatch(r"[0-9a-f]{64}", sha256):
                raise NixlopsError(f"{checksum} is not a SHA-256 checksum of 64 hex digits")
        if place and "://" in place and not sha256:
            raise NixlopsError(f"nixlops_{project}_source is a URL, so it needs {checksum}")
        if place:
            return Source(f"nixlops_{project}_source", (place,), sha256)
        return (
            Source.release(self.version or DEFAULT_VERSION, sha256) if project == "nixl" else None
        )

    def _script_arguments(self) -> list[str]:
        name, written = self._settings.raw("build_options")
        options: dict[str, Any] = {}
        for given, value in values.mapping(name, written).items():
            option = given.lstrip("-").replace("_", "-").lower()
            if option in _OWN_OPTIONS:
                raise NixlopsError(f"{name}: {option} has a variable of its own, or is set for you")
            options[option] = values.text(f"{name}: {option}", value)
        if self.base_image and self.engine == "nixlbench":
            base = self.base_image
            options["base-image"] = base.name
            if base.tag or base.digest:
                options["base-image-tag"] = (base.tag or "latest") + f"@{base.digest}" * bool(
                    base.digest
                )
        arguments = [part for option, value in options.items() for part in (f"--{option}", value)]
        # The release's script splits its arguments at blanks, and expands wildcards.
        for argument in arguments:
            if not re.fullmatch(r"[\w.,:/@=+-]+", argument, re.ASCII):
                raise NixlopsError(f"{name}: the release's build script cannot take {argument!r}")
        return arguments

    def login_arguments(self, image: Reference) -> dict[str, str]:
        """The login goes only to the registry that it was given for."""
        meant = self.repository or self.given
        if self.username and self.password and meant and meant.host == image.host:
            return {"username": self.username, "password": self.password}
        return {}
