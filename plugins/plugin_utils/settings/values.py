"""Read values as users write them in YAML, in INI files and after `-e`."""

import re
import shlex
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, TypeVar

import yaml

from ...module_utils.containers.reference import Reference
from ...module_utils.errors import NixlopsError, about

Value = TypeVar("Value")
_UNITS = {"": 1, "b": 1}
for _power, _letter in enumerate("kmgt", start=1):
    _UNITS[f"{_letter}b"] = 1000**_power
    _UNITS[f"{_letter}ib"] = _UNITS[f"{_letter}i"] = 1024**_power
_NUMBER = r"[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+(?:_[0-9]+)*(?:\.[0-9]+)?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_BOOLEANS = {
    **dict.fromkeys(("true", "yes", "y", "on", "1"), True),
    **dict.fromkeys(("false", "no", "n", "off", "0"), False),
}


def text(name: str, value: Any) -> str:
    if value is None:
        raise NixlopsError(f"{name} has no value")
    if isinstance(value, Mapping | list):
        raise NixlopsError(f"{name} must be a single value, not a list or mapping")
    if "\0" in str(value):
        raise NixlopsError(f"{name} holds a null character")
    return str(value)


def optional(name: str, value: Any) -> str | None:
    return None if value is None else text(name, value).strip() or None


def required(name: str, value: Any) -> str:
    if (found := optional(name, value)) is None:
        raise NixlopsError(f"{name} is empty")
    return found


def if_set(parse: Callable[..., Value]) -> Callable[..., Value | None]:
    """The same parser, for a variable that may be empty."""
    return lambda name, value, *more: parse(name, value, *more) if optional(name, value) else None


def image(name: str, value: Any) -> Reference:
    written = required(name, value)
    with about(name):
        return Reference.parse(written)


def image_name(name: str, value: Any) -> str:
    """Checked, but as it was written."""
    image(name, value)
    return required(name, value)


def choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """The choice in its proper letter case."""
    by_lower_case = {option.lower(): option for option in choices}
    found = by_lower_case.get(text(name, value).strip().lower())
    if found is None:
        raise NixlopsError(f"{name} is {value!r}; use one of {', '.join(by_lower_case.values())}")
    return found


def boolean(name: str, value: Any) -> bool:
    found = _BOOLEANS.get(str(value).strip().lower())
    if found is None:
        raise NixlopsError(f"{name} is {value!r}; use true or false")
    return found


def _whole(name: str, value: Any, units: Mapping[str, int], example: str) -> int:
    match = re.fullmatch(rf"({_NUMBER})\s*([a-z]*)", str(value).strip().lower())
    if match and match[2] in units:
        amount = Decimal(match[1].replace(",", "")) * units[match[2]]
        if amount == int(amount) and amount < 2**63:
            return int(amount)
    raise NixlopsError(f"{name} is {value!r}; use {example}")


def count(name: str, value: Any, minimum: int = 0, maximum: int = 2**31 - 1) -> int:
    example = f"a whole number from {minimum} to {maximum}"
    number = _whole(name, value, {"": 1}, example)
    if not minimum <= number <= maximum:
        raise NixlopsError(f"{name} is {value!r}; use {example}")
    return number


def size(name: str, value: Any) -> int:
    """Bytes. A bare K, M or G is refused, since it could be a power of 1000 or of 1024."""
    return _whole(name, value, _UNITS, "whole bytes, or a size such as 64MiB or 80MB")


def seconds(name: str, value: Any) -> int:
    units = {"": 1, "s": 1, "m": 60, "h": 3600}
    return _whole(name, value, units, "whole seconds, or a time such as 90s or 5m")


def duration(name: str, value: Any, minimum: int) -> int:
    return count(name, seconds(name, value), minimum, 10**6)


def namespace(name: str, value: Any) -> str:
    written = text(name, value).strip()
    if not re.fullmatch(_DNS_LABEL, written):
        raise NixlopsError(f"{name} is {written!r}, which is no valid name")
    return written


def resource(name: str, value: Any) -> str:
    written = text(name, value).strip()
    if not re.fullmatch(rf"{_DNS_LABEL}(\.{_DNS_LABEL})*/[\w.-]{{1,63}}", written, re.ASCII):
        raise NixlopsError(f"{name} is {written!r}; use a name such as nvidia.com/gpu")
    return written


def structure(name: str, value: Any) -> Any:
    """A list or mapping, also where `-e name=...` has turned it into a string."""
    if not (isinstance(value, str) and value.lstrip().startswith(("[", "{"))):
        return value
    try:
        return yaml.safe_load(value)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        # The parser's own message would quote the value, which may hold a secret.
        raise NixlopsError(f"{name} is not valid JSON or YAML") from error


def mapping(name: str, value: Any) -> dict[str, Any]:
    value = structure(name, value or {})
    if not isinstance(value, Mapping):
        raise NixlopsError(f"{name} must be a mapping of names to values")
    return {str(key): item for key, item in value.items()}


def words(name: str, value: Any) -> list[str]:
    """A list, or its items in one string with commas or blanks between them."""
    listed = structure(name, "" if value is None else value)
    items = listed if isinstance(listed, list) else [listed]
    return [word for item in items for word in re.split(r"[,\s]+", text(name, item)) if word]


def patterns(name: str, value: Any) -> list[str]:
    """A string is not split, since commas, colons and brackets belong to Ansible's patterns."""
    listed = structure(name, value)
    items = listed if isinstance(listed, list) else [listed]
    return [pattern for item in items if (pattern := optional(name, item))]


def arguments(name: str, value: Any) -> list[str]:
    """A list, or one string that is split as a shell would."""
    given = structure(name, value or [])
    if isinstance(given, list):
        return [text(name, argument) for argument in given]
    try:
        return shlex.split(text(name, given))
    except ValueError as error:
        raise NixlopsError(f"{name}: {error}") from error
