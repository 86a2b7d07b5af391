"""Ansible's documentation as Markdown."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import yaml


def page(parts: Iterable[str]) -> str:
    return "\n\n".join(parts) + "\n"


def prose(description: str | list[str]) -> str:
    text = description if isinstance(description, str) else " ".join(description)
    return re.sub(r"\b(?:RV|[CEMOV])\(([^()]*)\)", r"`\1`", text)


def purpose(doc: Mapping[str, Any]) -> str:
    return f"{doc['short_description']}. {prose(doc['description'])}"


def table(header: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    cells = [[cell.replace("|", r"\|") for cell in row] for row in (header, *rows)]
    first, *lines = (f"| {' | '.join(row)} |" for row in cells)
    return "\n".join([first, "|---" * len(cells[0]) + "|", *lines])


def _default(option: Mapping[str, Any]) -> str:
    if option.get("default") is None:
        return "required" if option.get("required") else ""
    value = option["default"]
    shown = value if isinstance(value, str) else yaml.safe_dump(value, default_flow_style=True)
    return f"`{shown.splitlines()[0]}`" if shown else ""


def variable_table(options: Mapping[str, Any]) -> str:
    """Without choices, which a variable's description names and explains."""
    rows = ((f"`{name}`", _default(o), prose(o["description"])) for name, o in options.items())
    return table(("Variable", "Default", "Meaning"), rows)


def option_table(options: Mapping[str, Any]) -> str:
    def meaning(option: Mapping[str, Any]) -> str:
        choices = ", ".join(f"`{choice}`" for choice in option.get("choices", ()))
        return prose(option["description"]) + (f" One of {choices}." if choices else "")

    rows = ((f"`{name}`", _default(option), meaning(option)) for name, option in options.items())
    return table(("Option", "Default", "Meaning"), rows)
