"""Read TOML 1.0, and note where each key stands. Python 3.9 has no TOML parser."""

from __future__ import annotations

import re
from typing import Any, NamedTuple

from ..errors import NixlopsError

Key = tuple[str, ...]

_BLANKS = re.compile(r"[ \t]*")
_COMMENT = r"(?:#[^\x00-\x08\x0a-\x1f\x7f]*)?"
_LINE_END = re.compile(rf"[ \t]*{_COMMENT}(?:\r?\n|\Z)")
_GAP = re.compile(rf"(?:[ \t]*{_COMMENT}\r?\n)*[ \t]*")
BARE_KEY = re.compile(r"[A-Za-z0-9_-]+")
_CONTROL = r"\x00-\x08\x0a-\x1f\x7f"
_STRINGS = {
    '"""': re.compile(rf'"""((?:[^"\\{_CONTROL}]|\r?\n|\\[\s\S]|"(?!""))*"{{0,2}})"""'),
    "'''": re.compile(rf"'''((?:[^'{_CONTROL}]|\r?\n|'(?!''))*'{{0,2}})'''"),
    '"': re.compile(rf'"((?:[^"\\{_CONTROL}]|\\\S)*)"'),
    "'": re.compile(rf"'([^'{_CONTROL}]*)'"),
}
_ESCAPE = re.compile(r"\\(?:[ \t]*\n[ \t\n]*|u([0-9A-Fa-f]{4})|U([0-9A-Fa-f]{8})|([\s\S]))")
_ESCAPED = dict(zip('btnfr"\\', '\b\t\n\f\r"\\'))
_DIGITS = r"[0-9](?:_?[0-9])*"
_DECIMAL = r"[+-]?(?:0|[1-9](?:_?[0-9])*)"
_TIME = r"[0-9]{2}:[0-9]{2}:[0-9]{2}(?:\.[0-9]+)?"
_DATE = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?:[Tt ]{_TIME}(?:[Zz]|[+-][0-9]{{2}}:[0-9]{{2}})?)?"
_EXPONENT = rf"[eE][+-]?{_DIGITS}"
_FLOAT = rf"{_DECIMAL}(?:\.{_DIGITS}(?:{_EXPONENT})?|{_EXPONENT})|[+-]?(?:inf|nan)"
_VERBATIM = re.compile(f"{_DATE}|{_TIME}|{_FLOAT}")
_INTEGER = re.compile(
    rf"0x[0-9A-Fa-f](?:_?[0-9A-Fa-f])*|0o[0-7](?:_?[0-7])*|0b[01](?:_?[01])*|{_DECIMAL}"
)
_BOOLEAN = re.compile("true|false")


class Verbatim(NamedTuple):
    """A float, date or time. They are only ever copied, so their text is enough."""

    text: str


class Place(NamedTuple):
    """Where a further key of a table goes."""

    owner: Key  # the table of the header or braces; the rest of the key is written with dots
    offset: int
    inline: bool
    indent: str = ""


class Document:
    def __init__(self, text: str) -> None:
        self.text = text
        self.data: dict[str, Any] = {}
        self.spans: dict[Key, tuple[int, int]] = {}  # of values
        self.places: dict[Key, Place] = {(): Place((), 0, False)}
        self._at = 0
        # By identity, since the tables of an array share one key.
        self._closed: set[int] = set()  # written as a value, so nothing may extend them
        self._defined: set[int] = set()  # by a header
        self._dotted: set[int] = set()
        try:
            self._read()
        except RecursionError:
            raise self._error("nested too deeply") from None
        except ValueError:
            raise self._error("the number has too many digits") from None

    def _error(self, cause: str) -> NixlopsError:
        """Does not quote the line, which may hold a password."""
        line = self.text.count("\n", 0, self._at) + 1
        return NixlopsError(f"line {line}: {cause}")

    def _take(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self._at)
        if found:
            self._at = found.end()
        return found

    def _skip(self, word: str) -> bool:
        self._take(_BLANKS)
        found = self.text.startswith(word, self._at)
        self._at += len(word) if found else 0
        return found

    def _expect(self, word: str) -> None:
        if not self._skip(word):
            raise self._error(f"expected {word}")

    def _unescape(self, escape: re.Match[str]) -> str:
        digits, letter = escape[1] or escape[2], escape[3]
        code = int(digits or "0", 16)
        if code > 0x10FFFF or 0xD800 <= code <= 0xDFFF or (letter and letter not in _ESCAPED):
            raise self._error("invalid escape in a string")
        return chr(code) if digits else _ESCAPED.get(letter, "")

    def _string(self, quotes: tuple[str, ...]) -> str | None:
        quote = next((q for q in quotes if self.text.startswith(q, self._at)), None)
        if quote is None:
            return None
        found = self._take(_STRINGS[quote])
        if not found:
            raise self._error("a string does not end, or holds an invalid character")
        content = found[1].replace("\r\n", "\n").removeprefix("\n")
        return _ESCAPE.sub(self._unescape, content) if '"' in quote else content

    def _key(self) -> Key:
        parts: list[str] = []
        while not parts or self._skip("."):
            self._take(_BLANKS)
            bare = self._take(BARE_KEY)
            part = bare[0] if bare else self._string(('"', "'"))
            if part is None:
                raise self._error("expected a key")
            parts.append(part)
        return tuple(parts)

    def _array(self) -> list[Any]:
        items = []
        while self._take(_GAP) and not self._skip("]"):
            items.append(self._value(None))
            self._take(_GAP)
            if not self._skip(","):
                self._expect("]")
                break
        return items

    def _inline_table(self, path: Key | None) -> dict[str, Any]:
        table: dict[str, Any] = {}
        keys: list[Key] = []
        end = self._at
        if not self._skip("}"):
            while not keys or self._skip(","):
                keys.append(self._assignment(table, path))
                end = self._at
            self._expect("}")
        if path is not None:
            for below in ((), *(key[:size] for key in keys for size in range(1, len(key)))):
                self.places[path + below] = Place(path, end, True)
        return table

    def _value(self, path: Key | None) -> Any:
        """`path` is None within an array, whose keys cannot be addressed."""
        string = self._string(tuple(_STRINGS))
        if string is not None:
            return string
        if self._skip("["):
            return self._array()
        if self._skip("{"):
            return self._inline_table(path)
        if found := self._take(_BOOLEAN):
            return found[0] == "true"
        if found := self._take(_VERBATIM):
            return Verbatim(found[0])
        if found := self._take(_INTEGER):
            return int(found[0], 0)
        raise self._error("expected a value")

    def _assignment(self, table: dict[str, Any], path: Key | None) -> Key:
        key = self._key()
        for part in key[:-1]:
            table = table.setdefault(part, {})
            if not isinstance(table, dict) or id(table) in self._closed | self._defined:
                raise self._error(f"{part} is already defined")
            self._dotted.add(id(table))
        if key[-1] in table:
            raise self._error(f"{key[-1]} is already defined")
        self._expect("=")
        self._take(_BLANKS)
        start = self._at
        value = table[key[-1]] = self._value(None if path is None else path + key)
        if isinstance(value, (dict, list)):
            self._closed.add(id(value))
        if path is not None:
            self.spans[path + key] = (start, self._at)
        return key

    def _header(self) -> tuple[dict[str, Any], Key | None]:
        is_array = self.text.startswith("[", self._at)
        self._at += is_array
        key, table, in_array = self._key(), self.data, False
        for depth, part in enumerate(key, start=1):
            appends = is_array and depth == len(key)
            below = table.setdefault(part, [] if appends else {})
            kinds = (dict, list) if depth < len(key) else list if appends else dict
            if not isinstance(below, kinds) or id(below) in self._closed:
                raise self._error(f"{part} is already defined")
            if appends:
                table[part].append({})
            in_array |= isinstance(below, list)
            table = table[part][-1] if isinstance(below, list) else table[part]
        if id(table) in self._defined | self._dotted:
            raise self._error(f"the table {key[-1]} is already defined")
        self._defined.add(id(table))
        self._expect("]]" if is_array else "]")
        return table, None if in_array else key

    def _read(self) -> None:
        table = self.data
        path: Key | None = ()
        while self._at < len(self.text):
            if self._take(_LINE_END):
                continue
            start = self._at
            self._take(_BLANKS)
            indent, key = self.text[start : self._at], Key()
            if self._skip("["):
                table, path = self._header()
                indent += "  " if indent else ""
            else:
                key = self._assignment(table, path)
            if not self._take(_LINE_END):
                raise self._error("expected the end of the line")
            if path is not None:
                for size in range(max(len(key), 1)):
                    self.places[path + key[:size]] = Place(path, self._at, False, indent)


def lookup(data: Any, key: Key) -> Any:
    """None if it is not there."""
    for part in key:
        data = data.get(part) if isinstance(data, dict) else None
    return data
