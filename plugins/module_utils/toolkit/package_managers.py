"""How apt, dnf and zypper name NVIDIA's repository and install from it."""

from __future__ import annotations

import abc
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import ClassVar

from .. import commands
from ..download import download
from ..errors import NixlopsError, about
from ..facts.machine import Machine, children, read
from .files import ConfigFile, masked

_ID = "nvidia-container-toolkit"
_SECONDS = 900
# Ubuntu's needrestart would restart daemons after an install.
_QUIET = {"DEBIAN_FRONTEND": "noninteractive", "NEEDRESTART_SUSPEND": "1", "LC_ALL": "C"}


class Manager(abc.ABC):
    program: ClassVar[str]

    def __init__(self, machine: Machine, repository: str, key_url: str) -> None:
        self.machine = machine
        self.repository = repository
        self.key_url = key_url

    def _query(self, *command: str) -> str:
        return commands.run(command, 60, {**self.machine.env, **_QUIET}).stdout

    def _run(self, *arguments: str) -> None:
        finished = commands.run(
            [self.program, *arguments], _SECONDS, {**self.machine.env, **_QUIET}
        )
        if finished.code != 0:
            raise NixlopsError(f"{self.program} failed: {masked(finished.summary)}")

    @staticmethod
    def _naming(url: str, candidates: Iterable[Path]) -> Path | None:
        """A source that is there is used as it is: apt refuses a second one with another key."""
        named = re.compile(rf"^[^#\n]*{re.escape(url)}", re.M)
        return next((path for path in candidates if named.search(read(path))), None)

    @abc.abstractmethod
    def installed(self, packages: Sequence[str]) -> dict[str, str]:
        """The versions of those that are."""

    @abc.abstractmethod
    def sources(self, check_mode: bool) -> list[ConfigFile]:
        """The files that make the repository known."""

    @abc.abstractmethod
    def refresh(self) -> None:
        """Read this repository alone, so that a broken other one does not matter."""

    @abc.abstractmethod
    def install(self, packages: Sequence[str], version: str) -> None: ...


class Apt(Manager):
    program = "apt-get"

    def installed(self, packages: Sequence[str]) -> dict[str, str]:
        form = "--showformat=${Package} ${Version} ${db:Status-Status}\n"
        lines = self._query("dpkg-query", "--show", form, *packages)
        return dict(re.findall(r"^(\S+) (\S+) installed$", lines, re.M))

    def sources(self, check_mode: bool) -> list[ConfigFile]:
        folder, url = self.machine.root / "etc/apt", f"{self.repository}/stable/deb/"
        lists = (
            p for p in children(folder / "sources.list.d") if p.suffix in (".list", ".sources")
        )
        present = self._naming(url, [folder / "sources.list", *lists])
        self._list = present or folder / f"sources.list.d/{_ID}.list"
        if present:
            return []
        # apt reads an armoured key by this ending, so the node needs no gpg.
        key, source = ConfigFile(folder / f"keyrings/{_ID}.asc"), ConfigFile(self._list)
        source.text = f"deb [signed-by={key.path}] {url}$(ARCH) /\n"
        if not check_mode:
            key.text = self._key()
        return [key, source]

    def _key(self) -> str:
        content = io.BytesIO()
        with about(self.key_url):
            download(self.key_url, None, content)
        if b"-----BEGIN PGP PUBLIC KEY BLOCK-----" not in content.getvalue():
            raise NixlopsError(f"{self.key_url} is not an armoured OpenPGP key")
        return content.getvalue().decode(errors="replace")

    def refresh(self) -> None:
        options = (
            f"Dir::Etc::SourceList={self._list}",
            "Dir::Etc::SourceParts=/dev/null",
            "APT::Get::List-Cleanup=false",
            "APT::Update::Error-Mode=any",
        )
        self._run("update", "-qq", *(f"-o{option}" for option in options))

    def install(self, packages: Sequence[str], version: str) -> None:
        flags = ("-qqy", "--no-remove", "--no-install-recommends", "--allow-downgrades")
        options = ("-oDPkg::Lock::Timeout=300", "-oDPkg::Options::=--force-confold")
        self._run("install", *flags, *options, *(f"{name}={version}" for name in packages))


class _Rpm(Manager):
    folder: ClassVar[str]

    def installed(self, packages: Sequence[str]) -> dict[str, str]:
        lines = self._query("rpm", "-q", "--queryformat=%{NAME} %{VERSION}-%{RELEASE}\n", *packages)
        return dict(re.findall(r"^(\S+) (\S+)$", lines, re.M))

    def sources(self, check_mode: bool) -> list[ConfigFile]:
        folder, url = self.machine.root / self.folder, f"{self.repository}/stable/rpm/"
        present = self._naming(url, (path for path in children(folder) if path.suffix == ".repo"))
        self._id = _ID
        if present:
            above = re.findall(r"^\[(.+)\]", read(present).partition(url)[0], re.M)
            self._id = above[-1] if above else _ID
            return []
        source = ConfigFile(folder / f"{_ID}.repo")
        # NVIDIA signs the repository's index, and not each package.
        source.text = (
            f"[{_ID}]\nname={_ID}\nbaseurl={url}$basearch\nenabled=1\n"
            f"repo_gpgcheck=1\ngpgcheck=0\ngpgkey={self.key_url}\n"
        )
        return [source]


class Dnf(_Rpm):
    program = "dnf"
    folder = "etc/yum.repos.d"

    def refresh(self) -> None:
        strict = f"--setopt={self._id}.skip_if_unavailable=false"
        self._run("-qy", "makecache", "--refresh", f"--repo={self._id}", strict)

    def install(self, packages: Sequence[str], version: str) -> None:
        pinned = (f"{name}-{version}" for name in packages)
        self._run("-qy", "install", f"--enablerepo={self._id}", *pinned)


class Zypper(_Rpm):
    program = "zypper"
    folder = "etc/zypp/repos.d"

    def refresh(self) -> None:
        self._run("--non-interactive", "--gpg-auto-import-keys", "refresh", "--force", self._id)

    def install(self, packages: Sequence[str], version: str) -> None:
        flags = ("--oldpackage", "--no-recommends", "--no-force-resolution")
        pinned = (f"{name}={version}" for name in packages)
        self._run("--non-interactive", "--no-refresh", "install", *flags, *pinned)


_FAMILIES: dict[str, type[Manager]] = {
    **dict.fromkeys(("debian", "ubuntu"), Apt),
    **dict.fromkeys(("rhel", "fedora", "centos"), Dnf),
    **dict.fromkeys(("suse", "opensuse", "sles"), Zypper),
}


def for_node(machine: Machine) -> type[Manager]:
    release = machine.read("etc/os-release") or machine.read("usr/lib/os-release")
    names = " ".join(re.findall(r"""^ID(?:_LIKE)?=["']?([^"'\n]*)""", release, re.M)).split()
    manager = next((_FAMILIES[name] for name in names if name in _FAMILIES), None)
    if manager is None or not machine.which(manager.program):
        raise NixlopsError(
            f"cannot install on {'/'.join(names) or 'this system'}: only Ubuntu and Debian with "
            "apt, the RHEL family with dnf, and SUSE with zypper are supported"
        )
    return manager
