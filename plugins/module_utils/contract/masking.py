"""Keep secrets out of what is stored. Plans hold placeholders; only workers get the values.

Nobody can list the names that secrets go by, so a variable's value is kept only if the variable
is known to matter to a transfer.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from . import signatures
from .workload import CHOICES

SECRET_FLAGS = (
    "obj_access_key",
    "obj_secret_key",
    "obj_session_token",
    "azure_blob_connection_string",
)
MASK = "********"
URL_WITH_SECRET = re.compile(r"://[^/\s]{1,4096}@|[?&](?:sig|\w*[Ss]ignature|\w*[Tt]oken)=")
_TRANSFER_VARIABLE = re.compile(
    r"(?:UCX|UCS|UCM|NIXL|FI|OFI|CUDA|CUFILE|NVIDIA|NCCL|UCCL|NVSHMEM|MC|HIP|ROCR|HSA"
    r"|RDMAV|IBV|MLX5|OMP|LD)_|PYTHON|(?:LANG|LC_ALL)$"
)
_PATH_VARIABLE = re.compile(r"(?:PATH|DIR|HOME|ROOT|PREFIX|FILE|PWD)$")
# InfiniBand has partition and memory keys, and UCX has a bypass.
_SECRET_WORDS = (
    r"(?<![_.-][lmpqr])(?<!\b[lmpqr])key|token(?!s)|secret|(?<!by)pass(?!ed\b)|_pwd?\b"
    r"|cred|auth|cookie|connection.string|signature|\bsig\b"
)
_SECRET_NAME = re.compile(_SECRET_WORDS, re.IGNORECASE)
# nixlbench prints these flags' values in its configuration block.
_CONFIG_LINE = re.compile(
    rf"(\(--(?:{'|'.join(SECRET_FLAGS)})\b[^)\n]{{0,80}}\)[ \t]*: )[^\n]+",
)
# As a shell, `env`, kubectl or a CI system shows a variable, a flag, a header or a signed URL.
_NAMED = re.compile(
    r"(?<![\w.-])(?P<export>(?:export|declare -x|setenv) )?(?P<name>-{0,2}[A-Za-z_][\w.-]{0,99})"
    r"""(?P<sign>=|["']?[ \t]?[:=][ \t]+|["']:|[ \t]+(?!-))"""
)
_VALUE = re.compile(
    r"""(?:(?:Bearer|Basic) )?(?:'[^'\n]*'|"(?:[^"\\\n]|\\.)*")?(?:\\ |(?!"[,}])\S)*"""
)
_URL_LOGIN = re.compile(r"(://(?:[^/\s:@]{0,256}:)?)[^/\s@]{1,4096}(?=@)")
# Every secret word holds one of these, which are many times quicker to look for.
_SECRET_STEMS = re.compile(r"key|token|secret|pass|_pw|cred|auth|cookie|connection|sig")
_SETS_A_VARIABLE = re.compile(r"=(?<=[A-Z0-9_]=)|_(?<=[A-Z]_)[A-Z]|export |declare |setenv ")
# The verdict reads these lines, and a value such as 1048576 or mlx5_0 must not garble them.
_MEASUREMENT = re.compile(
    r'[-\d.e+\s]+$|\{"probe": "(?:start|row)"|\{"elastic": "(?!error)'
    r"|Init \w+ worker, dev|\[[\d.]+\] .* \|$"
    r"|[^(]*\(--\w+[^)]*\) *: \d+$"
)
_VOCABULARY = "\n".join([*signatures.ACTED_ON, *(v for words in CHOICES.values() for v in words)])
# Replacing shorter values wherever they occur would garble the log.
_MIN_SEARCHED_LENGTH = 6
_MAX_LEARNT = 100
_MAX_REMEMBERED = 2000  # characters of a line


def may_be_shown(name: str, value: str) -> bool:
    """Of an environment variable."""
    if _SECRET_NAME.search(name) or URL_WITH_SECRET.search(value):
        return False
    is_path = _PATH_VARIABLE.search(name) and value.lstrip("\"'")[:1] in "/~.$"
    return bool(is_path or _TRANSFER_VARIABLE.match(name))


def shown(env: Mapping[str, str]) -> dict[str, str]:
    return {name: value if may_be_shown(name, value) else MASK for name, value in env.items()}


def _may_name_a_value(line: str) -> bool:
    has_stem = not line.isascii() or _SECRET_STEMS.search(line.lower())
    return bool(_SETS_A_VARIABLE.search(line) or (has_stem and _SECRET_NAME.search(line)))


def _may_hide(named: re.Match[str]) -> bool:
    """By the name alone."""
    name, is_flag = named["name"], named["name"].startswith("-")
    is_label = is_flag and named.string.endswith("(", 0, named.start())
    if is_label or (named["sign"].isspace() and not (is_flag or named["export"])):
        return False
    return bool(_SECRET_NAME.search(name) or named["export"] or (name.isupper() and not is_flag))


def _hides(named: re.Match[str], value: str, ends_line: bool) -> bool:
    name, sign = named["name"], named["sign"]
    # Prose has colons too, but seldom a lone word behind them.
    is_listed = ends_line or sign[0] in "\"'"
    if _SECRET_NAME.search(name):
        return sign == "=" or is_listed or name.startswith("-") or name.isupper()
    is_set = sign == "=" or bool(named["export"]) or (is_listed and "_" in name)
    return is_set and not may_be_shown(name, value)


class Secrets:
    def __init__(self, by_placeholder: Mapping[str, str]) -> None:
        self._values = by_placeholder
        self._searched: list[str] = []
        self._learnt = 0
        for value in by_placeholder.values():
            self._search_for(value)

    def _search_for(self, value: str) -> None:
        parts = (part for part in value.splitlines() if len(part) >= _MIN_SEARCHED_LENGTH)
        searched = {*self._searched, *(part for part in parts if part not in _VOCABULARY)}
        self._searched = sorted(searched, key=len, reverse=True)

    def _learn(self, value: str) -> None:
        """A secret that a log has shown under its name may come again without it."""
        if self._learnt < _MAX_LEARNT and value not in self._searched and MASK not in value:
            self._learnt += 1
            self._search_for(value)

    def reveal(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._values.get(value, value) for name, value in settings.items()}

    def _mask_named(self, line: str) -> str:
        pieces, kept_to, position = [], 0, 0
        while named := _NAMED.search(line, position):
            position = named.end()
            found = _VALUE.match(line, position) if _may_hide(named) else None
            if not found or not found[0]:
                continue
            value, end = found[0], found.end()
            if not _hides(named, value, end == len(line)):
                position = end if named["sign"] == "=" else position
                continue
            if _SECRET_NAME.search(named["name"]):
                # `env` prints a value with blanks as it is.
                end = len(line) if named.start() == 0 and named["sign"] == "=" else end
                self._learn(value.strip("\"',;"))
            pieces += [line[kept_to:position], MASK]
            kept_to = position = end
        return "".join([*pieces, line[kept_to:]])

    def _mask_line(self, line: str) -> str:
        if line.startswith('{"probe": "start"'):  # its options hold no secret, and must stay JSON
            return line
        if "(--" in line and (setting := _CONFIG_LINE.search(line)):
            self._learn(line[setting.end(1) :].strip())
            line = setting.string[: setting.end(1)] + MASK
        elif _may_name_a_value(line):
            line = self._mask_named(line)
        found = [value for value in self._searched if value in line]
        for value in found if found and not _MEASUREMENT.match(line) else ():
            line = line.replace(value, MASK)
        return _URL_LOGIN.sub(rf"\1{MASK}", line) if "@" in line else line

    def leave_alone(self, text: str) -> bool:
        """Whether masking surely changes nothing. This is quick for lines that have come before."""
        lines = text.split("\n")
        is_brief = not self._searched and max(map(len, lines)) <= _MAX_REMEMBERED
        return is_brief and all(map(_shows_no_secret, lines))

    def mask(self, text: str) -> str:
        return "\n".join(map(self._mask_line, text.split("\n")))


@lru_cache(maxsize=4096)
def _shows_no_secret(line: str) -> bool:
    return Secrets({})._mask_line(line) == line
