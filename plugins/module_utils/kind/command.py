"""The program `kind`, from PATH or from its release."""

from __future__ import annotations

import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from .. import commands
from ..cache import fill_once
from ..containers import engine
from ..contract.names import GO_ARCHITECTURES
from ..download import download
from ..errors import NixlopsError

_RELEASE = "v0.31.0"
_SHA256 = {
    "amd64": "eb244cbafcc157dff60cf68693c14c9a75c4e6e6fedaf9cd71c58117cb93e3fa",
    "arm64": "8e1014e87c34901cc422a1445866835d1e666f2a61301c27e722bdeab5a1f7e4",
}


def _binary(cache_dir: Path) -> str:
    on_path = shutil.which("kind")
    if on_path:
        return on_path
    architecture = GO_ARCHITECTURES.get(platform.machine(), "unknown")

    def fill(entry: Path) -> None:
        url = f"https://kind.sigs.k8s.io/dl/{_RELEASE}/kind-linux-{architecture}"
        with (entry / "kind").open("wb") as file:
            download(url, _SHA256.get(architecture, "unknown"), file)
        (entry / "kind").chmod(0o755)

    entry = cache_dir / f"kind-{_RELEASE}-{architecture}"
    try:
        fill_once(entry, fill)
    except NixlopsError as error:
        raise NixlopsError(f"kind is not on PATH, and {error}") from error
    return str(entry / "kind")


def run(arguments: Sequence[str], cache_dir: Path, docker_host: str | None, seconds: int) -> None:
    env = {**engine.environment(docker_host), "KIND_EXPERIMENTAL_PROVIDER": "docker"}
    finished = commands.run([_binary(cache_dir), *arguments], seconds, env)
    if finished.code != 0:
        error = next((x for x in finished.stderr.splitlines() if x.startswith("ERROR")), "")
        raise NixlopsError(f"kind {arguments[0]} failed: {error} {finished.summary}")
