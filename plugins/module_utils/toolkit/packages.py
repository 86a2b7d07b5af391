"""Install the toolkit's four packages at one version."""

from __future__ import annotations

import re
from typing import Any

from ..errors import NixlopsError
from ..facts.machine import Machine, read
from . import files, gpu_operator, package_managers, settings

PACKAGES = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)
VERSION = "1.20.0-1"
REPOSITORY = "https://nvidia.github.io/libnvidia-container"


def checked_version(version: str) -> str:
    if not re.fullmatch(r"v?[0-9]+\.[0-9]+\.[0-9]+(~[a-z0-9.]+)?(-[\w.+~]+)?", version, re.ASCII):
        raise NixlopsError(f"{version!r} is no version of the toolkit; use one such as {VERSION}")
    return version.removeprefix("v") + ("" if "-" in version else "-1")


def checked_url(url: str) -> str:
    """It goes into files that every user can read, and whose syntax it must not break."""
    if re.match(r"\w+://[^/]*@", url):
        raise NixlopsError("the URL holds a login; give that to the package manager's own settings")
    if not re.fullmatch(r"(https?://|file:///)[\w.:/~%+@\[\]-]+", url, re.ASCII):
        raise NixlopsError("expected an http://, https:// or file:/// URL with no blank or query")
    return url.rstrip("/")


def gpu_containers(machine: Machine) -> int:
    """The toolkit mounts the driver's library into each."""
    tables = {read(process / "mountinfo") for process in machine.processes}
    return sum("/libnvidia-ml.so" in table for table in tables)


def _listing(versions: dict[str, str]) -> str:
    return "".join(f"{name} {versions[name]}\n" for name in PACKAGES if name in versions)


def _install(
    manager: package_managers.Manager, version: str, check_mode: bool, with_diff: bool
) -> dict[str, Any]:
    sources = manager.sources(check_mode)
    if check_mode:
        return files.report(sources, {}, with_diff)
    backups = files.back_up(sources)
    try:
        files.write(sources)
        manager.refresh()
    except (NixlopsError, OSError) as error:
        # A source that cannot be read would fail every later update of the node.
        undone = f"; {files.restore(backups)}" if backups else ""
        raise NixlopsError(f"{error}{undone}") from error
    # The packages' own script rewrites this file, and drops its comments.
    backups[settings.PATH] = files.copy_aside(manager.machine.root / settings.PATH.lstrip("/"))
    manager.install(PACKAGES, version)
    if manager.installed(PACKAGES) != dict.fromkeys(PACKAGES, version):
        raise NixlopsError(f"{manager.program} has not brought all packages to {version}")
    return files.report(sources, backups, with_diff)


def reconcile(
    machine: Machine, params: dict[str, Any], check_mode: bool, with_diff: bool
) -> dict[str, Any]:
    repository = checked_url(params["repository"] or REPOSITORY)
    key_url = checked_url(params["key_url"] or f"{repository}/gpgkey")
    given = params["version"] and checked_version(params["version"])
    if skipped := gpu_operator.skipped(machine):
        return skipped
    present = machine.version_of("nvidia-ctk")
    if not given and present and machine.which("nvidia-container-cli"):
        return {"changed": False, "version": present, "pending": None}
    manager = package_managers.for_node(machine)(machine, repository, key_url)
    before = manager.installed(PACKAGES)
    version = given or next((before[name] for name in PACKAGES if name in before), VERSION)
    wanted = dict.fromkeys(PACKAGES, version)
    result: dict[str, Any] = {"changed": False, "version": version, "pending": None}
    if before == wanted:
        return result
    if not params["disrupt"] and (busy := gpu_containers(machine)):
        # The packages' own scripts run systemctl daemon-reload.
        reason = f"installing {version} could take the GPUs from {busy} running container(s)"
        return {**result, "version": present, "pending": reason}
    result.update(_install(manager, version, check_mode, with_diff), changed=True)
    if with_diff:
        result["diff"].append({"before": _listing(before), "after": _listing(wanted)})
    return result
