"""What is to be tested, and between which nodes. Secrets become placeholders here."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from ...module_utils.contract.masking import SECRET_FLAGS, URL_WITH_SECRET, may_be_shown
from ...module_utils.contract.pairing import SAMPLE, Pairing
from ...module_utils.errors import NixlopsError, about
from . import flags, hidden, suites, values
from .kv import suite as kv_suite
from .kv.request import Kv
from .profiles import Profile
from .text_files import read_text
from .variables import Group, Variables, variable

SUSPECTS = "suspects"
_SAMPLED_PEERS = 4


def _read_config_file(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_text(path))
    except (NixlopsError, ValueError) as error:
        raise NixlopsError(f"cannot read config_file {path}: {error}") from error


class _Reader:
    def __init__(self) -> None:
        self.secrets: dict[str, str] = {}
        self.hiding: set[str] = set()

    def _hide(self, where: str, placeholder: str, value: Any) -> str:
        while self.secrets.setdefault(placeholder, value) != value:  # two values with one mark
            placeholder = placeholder.replace(">", "0>")
        self.hiding.add(where.split()[-1])
        return placeholder

    def options(self, where: str, written: Any) -> dict[str, Any]:
        given = values.mapping(where, written)
        with about(where):
            options = flags.normalise(given)
            # Read here, because nixlbench would drop its mistakes silently.
            if "config_file" in options:
                from_file = flags.normalise(_read_config_file(options.pop("config_file")))
                options = from_file | options
        return {
            name: self._hide(where, f"<secret {name} of {where}>", value)
            if name in SECRET_FLAGS or URL_WITH_SECRET.search(str(value))
            else value
            for name, value in options.items()
        }

    def environment(self, where: str, written: Any) -> dict[str, str]:
        env = {}
        for name, value in values.mapping(where, written).items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
                raise NixlopsError(f"{where}: {name!r} is not the name of a variable")
            # YAML reads an unquoted yes or off as a boolean.
            text = values.text(f"{where}: {name}", int(value) if isinstance(value, bool) else value)
            is_shown = may_be_shown(name, text)
            env[name] = (
                text if is_shown else self._hide(where, hidden.placeholder(name, text), text)
            )
        return env

    def suite(self, name: str, written: Any) -> str | list[suites.Entry]:
        suite = values.structure(name, written)
        if not isinstance(suite, list | Mapping):
            return values.choice(name, suite, [*suites.SUITES, kv_suite.NAME])
        if not suite:
            raise NixlopsError(f"{name} lists no tests")
        entries = []
        for number, test in enumerate(suite if isinstance(suite, list) else [suite], start=1):
            where = f"test {number} of {name}"
            options = values.mapping(where, test)
            env = self.environment(where, options.pop("env", None))
            entries.append(suites.Entry(self.options(where, options), env))
        return entries


def _pairs(name: str, written: Any) -> Pairing:
    pairs = values.structure(name, written)
    if not isinstance(pairs, list):
        word, colon, peers = values.text(name, pairs).partition(":")
        word = values.choice(name, word, ["all", "ring", "sample", SUSPECTS])
        if word == "sample":
            return f"{SAMPLE}{values.count(name, peers, 2) if colon else _SAMPLED_PEERS}"
        return values.choice(name, pairs, [word])
    if not pairs or not all(isinstance(pair, list) and len(pair) == 2 for pair in pairs):
        raise NixlopsError(f"{name} must list [initiator, target] pairs, as in [[a, b]]")
    unique = dict.fromkeys(tuple(values.text(name, node) for node in pair) for pair in pairs)
    return [list(pair) for pair in unique]


@dataclass(frozen=True)
class Tests(Group):
    entries: list[suites.Entry]
    env: dict[str, str]
    secrets: dict[str, str]  # by placeholder
    hiding: set[str]  # the variables that hold them
    kv: Kv | None
    unused: list[str]  # of the options
    pairs: Pairing = variable(_pairs)
    suspects: list[str] = variable(values.patterns)
    test_timeout: int | None = variable(values.if_set(values.count), 1, 10**6)
    overwrite_files: bool = variable(values.boolean)

    @classmethod
    def for_profile(cls, variables: Variables, profile: Profile) -> "Tests":
        reader = _Reader()
        options = reader.options(*variables.raw("options"))
        suite, kv, unused = reader.suite(*variables.raw("suite")), None, []
        if suite == kv_suite.NAME:
            kv, unused = Kv.checked(variables), sorted(options.keys() & kv_suite.OF_SWEEPS)
            entries = kv_suite.entries(kv, options, profile.backend)
        else:
            entries = suites.expand(suite, options, profile.backend)
        env = profile.env | reader.environment(*variables.raw("env"))
        hidden_ones = {"secrets": reader.secrets, "hiding": reader.hiding}
        tests = cls.read(variables, entries=entries, env=env, kv=kv, unused=unused, **hidden_ones)
        if tests.suspects:
            return replace(tests, pairs=SUSPECTS)
        if tests.has_sides and isinstance(tests.pairs, list):
            raise NixlopsError(
                "nixlops_pairs lists pairs, and nixlops_kv_prefill or nixlops_kv_decode chooses "
                "them too; give only one of the two"
            )
        return tests

    @property
    def has_sides(self) -> bool:
        """Whether the pairs are those of prefill and decode nodes."""
        return bool(self.kv and (self.kv.prefill or self.kv.decode)) and self.pairs != SUSPECTS

    @property
    def named_files(self) -> list[str]:
        """The user's own files that storage tests are to use."""
        lists = (entry.options.get("filenames", "").split(",") for entry in self.entries)
        return sorted({name for names in lists for name in names if name})
