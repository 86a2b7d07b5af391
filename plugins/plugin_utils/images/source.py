"""Turn a release's URL, archive or folder into one plain tar file that is safe to unpack."""

import hashlib
import io
import os
import posixpath
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...module_utils.cache import fill_once
from ...module_utils.download import download
from ...module_utils.errors import NixlopsError
from ..settings import paths

RELEASES = "https://github.com/ai-dynamo/nixl/archive/refs/tags"


class _Member(NamedTuple):
    name: str
    mode: int
    content: bytes  # of a link, its target


def _from_folder(folder: Path) -> Iterator[_Member]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(parent, name) for name in (*folders, *files) if name != ".git"):
            mode = path.lstat().st_mode
            if stat.S_ISLNK(mode) or stat.S_ISREG(mode):
                content = os.fsencode(path.readlink()) if stat.S_ISLNK(mode) else path.read_bytes()
                yield _Member(f"top/{path.relative_to(folder)}", mode, content)


def _from_archive(path: Path) -> Iterator[_Member]:
    if not tarfile.is_tarfile(path):
        with zipfile.ZipFile(path) as packed:
            for item in packed.infolist():
                if not item.is_dir() and not item.filename.startswith("__MACOSX/"):
                    yield _Member(item.filename, item.external_attr >> 16, packed.read(item))
        return
    with tarfile.open(path) as archive:
        for entry in archive:
            if entry.issym():
                yield _Member(entry.name, stat.S_IFLNK, os.fsencode(entry.linkname))
            elif file := archive.extractfile(entry):
                yield _Member(entry.name, entry.mode, file.read())


def _repack(found: Iterator[_Member]) -> bytes:
    """The same bytes for the same files, whatever held them; without a common top folder."""
    members = {posixpath.normpath(member.name): member for member in found}
    links = {name for name, member in members.items() if stat.S_ISLNK(member.mode)}
    for name in members:
        behind_link = not links.isdisjoint(map(str, Path(name).parents))
        if name.startswith(("/", "../")) or behind_link:
            raise NixlopsError(f"{name} would be unpacked outside its folder")
    has_top = len({name.split("/")[0] for name in members}) == 1
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, member in sorted(members.items()):
            entry = tarfile.TarInfo(name.split("/", 1)[-1] if has_top else name)
            if name in links:
                entry.type, entry.linkname = tarfile.SYMTYPE, os.fsdecode(member.content)
            else:
                entry.size, entry.mode = (
                    len(member.content),
                    0o755 if member.mode & 0o100 else 0o644,
                )
            archive.addfile(entry, io.BytesIO(member.content))
    return content.getvalue()


@dataclass(frozen=True)
class Source:
    name: str  # for messages; a URL may hold a secret
    places: tuple[str, ...]  # the first that works is taken
    sha256: str | None

    @classmethod
    def release(cls, version: str, sha256: str | None) -> "Source":
        """NIXL's tags have a `v` from 1.0.0 on."""
        number = version.removeprefix("v")
        tags = (number, f"v{number}") if number.startswith("0.") else (f"v{number}", number)
        urls = tuple(f"{RELEASES}/{tag}.tar.gz" for tag in tags)
        return cls(f"NIXL {version} from GitHub (or set nixlops_nixl_source)", urls, sha256)

    def _download(self, entry: Path) -> None:
        failures = []
        for url in self.places:
            with (entry / "archive").open("wb") as file:
                try:
                    return download(url, self.sha256, file)
                except NixlopsError as error:
                    failures.append(error)
        raise failures[0]

    def _local(self, cache_dir: Path) -> Path:
        if "://" in self.places[0]:
            key = self.sha256 or hashlib.sha256(self.places[0].encode()).hexdigest()
            fill_once(cache_dir / f"source-{key[:32]}", self._download)
            return cache_dir / f"source-{key[:32]}" / "archive"
        path = paths.expanded(self.places[0])
        if self.sha256 and (found := hashlib.sha256(path.read_bytes()).hexdigest()) != self.sha256:
            raise NixlopsError(f"{path} has SHA-256 {found}, not {self.sha256}")
        return path

    def pack(self, cache_dir: Path) -> bytes:
        try:
            path = self._local(cache_dir)
            return _repack(_from_folder(path) if path.is_dir() else _from_archive(path))
        except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error) as error:
            raise NixlopsError(f"{self.name} is not a whole tar or zip archive") from error
        except (NixlopsError, OSError) as error:
            raise NixlopsError(f"{self.name}: {error}") from error


def read_member(packed: bytes, name: str) -> str | None:
    with tarfile.open(fileobj=io.BytesIO(packed)) as archive:
        file = archive.extractfile(name) if name in archive.getnames() else None
        return file.read().decode(errors="replace") if file else None
