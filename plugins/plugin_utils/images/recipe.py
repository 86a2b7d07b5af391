"""From the image options to what a build host is told, and to which host builds what."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from ...module_utils.containers.build import BUILD_SCRIPT, FAKE_GPU, Recipe
from ...module_utils.containers.host import DockerFacts
from ...module_utils.containers.reference import Reference
from ...module_utils.errors import NixlopsError
from ...module_utils.probe.install import packages
from ..settings import paths
from ..settings.groups import Settings
from ..settings.images import VERSION
from . import fake_gpu_source
from .source import Source, read_member

DEFAULT_VERSION = "v1.4.0"
PROBE_BASE_IMAGE = "python:3.12-slim"
DISK_BYTES = {"nixlbench": 50 * 10**9, "probe": 2 * 10**9, FAKE_GPU: 10**9}
_LOGIN_IN_URL = re.compile(r"(?<=://)[^/\s]+@")


class Inputs:
    """Sources are fetched only when they are asked for."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._options = settings.images

    def _named_sources(self) -> Iterator[tuple[str, Source]]:
        options = self._options
        if options.nixl_source:
            yield "nixl", Source("nixlops_nixl_source", (options.nixl_source,), options.nixl_sha256)
        else:
            yield "nixl", Source.release(self._version(), options.nixl_sha256)
        if options.ucx_source:
            yield "ucx", Source("nixlops_ucx_source", (options.ucx_source,), options.ucx_sha256)

    def _script_arguments(self) -> list[str]:
        flags = dict(self._options.build_options)
        if base := self._options.base_image:
            flags["--base-image"] = base.name
            if base.tag or base.digest:
                parts = (base.tag or "latest", base.digest)
                flags["--base-image-tag"] = "@".join(filter(None, parts))
        return [part for flag in flags.items() for part in flag]

    @cached_property
    def sources(self) -> dict[str, bytes]:
        options = self._options
        if options.engine == "probe":
            return {}
        if options.engine == FAKE_GPU:
            return {FAKE_GPU: fake_gpu_source.pack()}
        cache_dir = paths.expanded(self._settings.host.cache_dir)
        sources = {name: source.pack(cache_dir) for name, source in self._named_sources()}
        if read_member(sources["nixl"], BUILD_SCRIPT) is None:
            raise NixlopsError(f"the NIXL source has no {BUILD_SCRIPT}; see nixlops_nixl_source")
        return sources

    def _version(self) -> str:
        if self._options.engine == FAKE_GPU:
            return hashlib.sha256(self.sources[FAKE_GPU]).hexdigest()[:12]
        if self._options.engine == "probe":
            return self._settings.engine.probe_version
        if self._options.nixl_version or not self._options.nixl_source:
            return self._options.nixl_version or DEFAULT_VERSION
        project = read_member(self.sources["nixl"], "meson.build") or ""
        stated = re.search(rf"\bversion\s*:\s*'({VERSION})'", project)
        if not stated:
            raise NixlopsError("nixlops_nixl_source states no version; set nixlops_nixl_version")
        return stated[1]

    def image(self) -> Reference:
        if not self._options.repository:
            raise NixlopsError(
                "set nixlops_registry to build an image, or nixlops_image to use one"
            )
        return Reference.parse(str(self._options.repository.tagged(self._version())))

    def recipe(self) -> Recipe:
        options, is_probe = self._options, self._options.engine == "probe"
        uses_pip = options.engine != "nixlbench"
        recipe = Recipe(
            engine=options.engine,
            image=str(self.image()),
            inputs="",
            script_arguments=[] if uses_pip else self._script_arguments(),
            base_image=str(options.base_image or PROBE_BASE_IMAGE) if uses_pip else None,
            wheel=" ".join(packages(options.probe_wheel, self._version())) if is_probe else None,
            python=options.python,
        )
        if options.engine == FAKE_GPU:
            recipe["wheel"] = " ".join(fake_gpu_source.PACKAGES)
        # The digest is published, so no password goes into it.
        pip_args = [
            _LOGIN_IN_URL.sub("", part) for part in self._settings.engine.probe_pip_args if uses_pip
        ]
        sources = {name: hashlib.sha256(tar).hexdigest() for name, tar in self.sources.items()}
        described = repr((sorted(recipe.items()), pip_args, sources))
        recipe["inputs"] = hashlib.sha256(described.encode()).hexdigest()
        return recipe


def assign(architectures: Sequence[str], hosts: Mapping[str, DockerFacts]) -> dict[str, str]:
    """The first native host for each architecture, else the first host, which must emulate."""
    native = {facts["architecture"]: host for host, facts in reversed(list(hosts.items()))}
    return {name: native.get(name, next(iter(hosts))) for name in architectures}


def host_problems(facts: DockerFacts, needed_bytes: int, work_dir: str) -> list[str]:
    problems = []
    if not facts["has_buildx"]:
        problems.append("`docker buildx` does not run; install Docker's buildx plugin")
    if facts["free_bytes"] is not None and facts["free_bytes"] < needed_bytes:
        problems.append(
            f"Docker has {facts['free_bytes'] / 1e9:.0f} GB free, and {needed_bytes / 1e9:.0f} GB "
            "are wanted; free some, or lower nixlops_build_disk"
        )
    if re.search(r"[\s*?\[]", work_dir):
        problems.append("nixlops_work_dir has a blank or wildcard, which build scripts cannot take")
    return problems
