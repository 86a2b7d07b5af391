"""Keep secrets out of what is stored. Plans hold placeholders; only workers get the values."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

SECRET_FLAGS = (
    "obj_access_key",
    "obj_secret_key",
    "obj_session_token",
    "azure_blob_connection_string",
)
_MASK = "********"
# nixlbench prints these flags' values in its configuration block.
_CONFIG_LINE = re.compile(rf"(\(--(?:{'|'.join(SECRET_FLAGS)})\b[^)\n]*\)[ \t]*: )[^\n]+")
# As a shell's trace or a CI system echoes a command, its environment or a signed URL.
_ASSIGNMENT = re.compile(
    rf"(--(?:{'|'.join(SECRET_FLAGS).replace('_', '[-_]')})(?:=|[ \t]+(?!-))"
    r"|\b(?:AWS_ACCESS_KEY_ID|AWS_SECRET_ACCESS_KEY|AWS_SESSION_TOKEN"
    r"|AZURE_STORAGE_(?:KEY|CONNECTION_STRING))[ \t]*[=:][ \t]*"
    r"|\b(?:AccountKey|SharedAccessSignature|X-Amz-Signature|X-Amz-Security-Token|sig)=)"
    r"""(?!<secret |[^\s)]*\)[ \t]*:)(?:'[^'\n]*'|"[^"\n]*"|\S+)"""
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s@]+(?=@)")
_MAY_HOLD_SECRET = re.compile(r"@|obj[-_]|azure|AWS_|AZURE_|Key=|Signature=|Token=|sig=")
# Replacing shorter values wherever they occur would garble tables.
_MIN_SEARCHED_LENGTH = 6


class Secrets:
    def __init__(self, by_placeholder: Mapping[str, str]) -> None:
        self._values = by_placeholder
        parts = {part for value in by_placeholder.values() for part in value.splitlines()}
        searched = (part for part in parts if len(part) >= _MIN_SEARCHED_LENGTH)
        self._searched = sorted(searched, key=len, reverse=True)

    def reveal(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        return {name: self._values.get(value, value) for name, value in settings.items()}

    def mask(self, text: str) -> str:
        for value in self._searched:
            text = text.replace(value, _MASK)
        if not _MAY_HOLD_SECRET.search(text):
            return text
        for pattern in (_CONFIG_LINE, _ASSIGNMENT, _URL_PASSWORD):
            text = pattern.sub(rf"\1{_MASK}", text)
        return text


def shown_secret(line: str) -> str | None:
    """The secret that a line of nixlbench's configuration block shows."""
    found = _CONFIG_LINE.search(line)
    return found[0][len(found[1]) :].strip() if found else None
