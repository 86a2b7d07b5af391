"""Get an etcd binary without root: from PATH, the distribution's package, or etcd's release."""

from __future__ import annotations

import os
import platform
import re
import shutil
import tarfile
import tempfile
from pathlib import Path

from .. import commands
from ..cache import fill_once
from ..contract.names import GO_ARCHITECTURES
from ..download import download
from ..errors import NixlopsError

_RELEASE = "v3.5.27"
_RELEASES = "https://github.com/etcd-io/etcd/releases/download"
_SHA256 = {
    "amd64": "0aad9a9e4e0817a021e933f9806a2b2960a62f949ad5a3d6436d8886945cb1bc",
    "arm64": "1277309f540c5a0329c428f95455c9f76d24f768c8d28fd2753e891c379053fa",
}


def environment() -> dict[str, str]:
    """Ambient ETCD_* variables could point a private etcd at someone's data or cluster."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("ETCD_")}
    if platform.machine() == "aarch64":
        env["ETCD_UNSUPPORTED_ARCH"] = "arm64"  # etcd 3.4 does not start on Arm without it
    return env


def _check_version(binary: Path) -> None:
    finished = commands.run([str(binary), "--version"], 20, environment())
    version = re.search(r"etcd Version: (\d+)\.(\d+)", finished.stdout)
    if not version:
        raise NixlopsError(f"etcd does not run: {finished.summary}")
    if (int(version[1]), int(version[2])) < (3, 4):
        raise NixlopsError(f"etcd {version[1]}.{version[2]} is older than 3.4")


def unpack_debs(packages: list[str], destination: Path) -> None:
    """Download Debian or Ubuntu packages and unpack them; nothing is installed."""
    if not shutil.which("apt-get"):
        raise NixlopsError("apt-get is not there")
    with tempfile.TemporaryDirectory(dir=destination.parent) as temporary:
        folder = Path(temporary)
        apt = ["apt-get", "-qq", "-o", "Dir::Cache::pkgcache=", "-o", "Dir::Cache::srcpkgcache="]
        finished = commands.run([*apt, "download", *packages], 300, cwd=folder)
        if finished.code != 0:
            # The system's package lists are missing or stale, and only root may renew them.
            (folder / "lists/partial").mkdir(parents=True)
            hooks_off = folder / "apt.conf"
            hooks = ("Pre-Invoke", "Post-Invoke", "Post-Invoke-Success")
            hooks_off.write_text("".join(f"#clear APT::Update::{hook};\n" for hook in hooks))
            apt += ["-c", str(hooks_off), "-o", f"Dir::State::lists={folder / 'lists'}"]
            commands.run([*apt, "update"], 300)
            finished = commands.run([*apt, "download", *packages], 300, cwd=folder)
        for package in folder.glob("*.deb"):
            if finished.code == 0:
                finished = commands.run(["dpkg-deb", "-x", str(package), str(destination)], 120)
        if finished.code != 0:
            raise NixlopsError(finished.summary)


def _from_package(entry: Path) -> None:
    with tempfile.TemporaryDirectory(dir=entry.parent) as tree:
        unpack_debs(["etcd-server"], Path(tree))
        Path(tree, "usr/bin/etcd").rename(entry / "etcd")
    _check_version(entry / "etcd")


def _from_release(entry: Path, url: str | None, sha256: str | None) -> None:
    architecture = GO_ARCHITECTURES.get(platform.machine(), platform.machine())
    url = url or f"{_RELEASES}/{_RELEASE}/etcd-{_RELEASE}-linux-{architecture}.tar.gz"
    with tempfile.TemporaryFile(dir=entry.parent) as packed:
        download(url, sha256 or _SHA256.get(architecture, "unknown"), packed)
        try:
            with tarfile.open(fileobj=packed) as archive:
                member = next(m for m in archive if m.isfile() and Path(m.name).name == "etcd")
                member.name = "etcd"
                archive.makefile(member, str(entry / "etcd"))
        except (tarfile.TarError, StopIteration) as error:
            raise NixlopsError("the download is not an archive that holds etcd") from error
    (entry / "etcd").chmod(0o755)
    _check_version(entry / "etcd")


def obtain(cache_dir: Path, url: str | None = None, sha256: str | None = None) -> Path:
    on_path = shutil.which("etcd")
    failures = ["PATH: not found"]
    if on_path:
        try:
            _check_version(Path(on_path))
            return Path(on_path).absolute()
        except NixlopsError as error:
            failures = [f"PATH: {error}"]
    entry = cache_dir / f"etcd-{platform.machine()}"
    sources = {
        "package": _from_package,
        "release": lambda staged: _from_release(staged, url, sha256),
    }
    for name, fill in sources.items():
        try:
            fill_once(entry, fill)
            return entry / "etcd"
        except NixlopsError as error:
            failures.append(f"{name}: {error}")
    raise NixlopsError(
        f"found no etcd to start ({'; '.join(failures)}). "
        "Put etcd on PATH, or set nixlops_etcd_url or nixlops_etcd_endpoint"
    )
