"""Refuse what Ansible would drop with a warning at most: inventory files and `-e` arguments."""

import codecs
import contextlib
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from ...module_utils.errors import NixlopsError

_DEFAULT_INVENTORY = "/etc/ansible/hosts"
_GROUP = re.compile(rb"^ *(\[nixl_nodes[]:]|nixl_nodes:)", re.MULTILINE)
_STRAY_WORDS = "_raw_params"  # where Ansible puts what in an -e is no name=value


def _files(source: Path, ignored: re.Pattern[bytes]) -> Iterator[Path]:
    if not source.is_dir():
        yield source
        return
    for entry in sorted(source.iterdir()):
        if not ignored.search(entry.name.encode(errors="surrogateescape")):
            yield from _files(entry, ignored)
        elif (
            entry.suffix in (".txt", ".cfg")
            and entry.is_file()
            and _GROUP.search(entry.read_bytes())
        ):
            raise NixlopsError(
                f"Ansible skips the inventory {entry} for its ending; rename it, or move it away"
            )


def _encoding_fault(content: bytes) -> str | None:
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in content[:2]:
        return "it is saved as UTF-16; save it as UTF-8"
    if content.startswith(codecs.BOM_UTF8):
        return "it starts with a byte order mark (BOM); save it as UTF-8 without one"
    return None


def _fault(path: Path, was_parsed: bool, has_garbled_host: bool) -> str | None:
    if was_parsed and not has_garbled_host:
        return None
    try:
        with path.open("rb") as file:
            content = file.read(1 << 20)
    except OSError as error:
        return error.strerror
    if was_parsed or _encoding_fault(content):
        return _encoding_fault(content)
    if tab := re.search(rb"^ *\t", content, re.MULTILINE):
        line = content.count(b"\n", 0, tab.end()) + 1
        return f"line {line} is indented with a tab; in YAML, use blanks"
    return "Ansible cannot parse it; see its warning, and correct the file or move it away"


def check_encoding(source: Path, ignored: re.Pattern[bytes]) -> None:
    """Before Ansible starts, which can crash on such a file. YAML may have a byte order mark."""
    for path in _files(source, ignored):
        if not path.is_file():  # a pipe can be read only once
            continue
        with contextlib.suppress(OSError), path.open("rb") as file:
            head = file.read(4)
            is_fatal = head.endswith(b"[") or not head.startswith(codecs.BOM_UTF8)
            if is_fatal and (fault := _encoding_fault(head)):
                raise NixlopsError(f"the inventory {path} cannot be used: {fault}")


def check_inventory(
    sources: Iterable[str],
    parsed: Collection[str],
    hosts: Iterable[str],
    ignored: re.Pattern[bytes],
) -> None:
    """The nodes of a file that does not parse would be missing, and the rest would pass."""
    has_garbled_host = not all(name.isprintable() for name in hosts)
    for source in sources:
        is_absent_default = source == _DEFAULT_INVENTORY and not Path(source).exists()
        if is_absent_default or ("," in source and source in parsed):
            continue
        for path in _files(Path(source), ignored):
            if fault := _fault(path, str(path) in parsed, has_garbled_host):
                raise NixlopsError(f"the inventory {path} cannot be used: {fault}")


def check_extra_variables(extra: Mapping[str, Any]) -> None:
    """Stray words may be the rest of a password, so only a name or a file's name is quoted."""
    if _STRAY_WORDS not in extra:
        return
    words = str(extra[_STRAY_WORDS])
    if re.fullmatch(r"\S+\.(ya?ml|json)", words):
        raise NixlopsError(f"-e {words} sets no variable; for a file, write -e @{words}")
    named = re.match(r"nixlops_\w+", words)
    name = named[0] if named else "name"
    raise NixlopsError(
        f"an -e argument has words that set no variable; write -e {name}=value with no blanks "
        f"""around the =, and a value with blanks as -e '{name}="a b"'"""
    )
