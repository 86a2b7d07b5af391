"""The `nixlops_*` variables of one host, checked and typed. Secrets become placeholders here."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import fields
from typing import Any
from urllib.parse import urlsplit

from ...module_utils.contract.layout import Access
from ...module_utils.contract.masking import SECRET_FLAGS, URL_WITH_SECRET, may_be_shown
from ...module_utils.contract.schedule import SAMPLE, Pairing
from ...module_utils.errors import NixlopsError
from ..model.checks import Levels
from ..model.criteria import Criteria, Fabric
from . import criteria, flags, hidden, paths, rails, suites, values
from .preflight import read_levels
from .profiles import PROFILES
from .variables import PREFIX, VARIABLES

SUSPECTS = "suspects"
SUITE = "nixlops_suite or nixlops_options"  # among the run-wide settings
_SAMPLED_PEERS = 4
SCHEDULERS = ("kubernetes", "slurm")  # the launchers whose nodes need not be in the inventory
_LAUNCHERS = ("host", "docker", *SCHEDULERS)
_STEPS = ("build", "render", "deploy")


class Variables:
    """Reads single variables; enough for the steps that must work even if a suite is invalid."""

    def __init__(self, variables: Mapping[str, Any]) -> None:
        self._variables = variables

    def raw(self, name: str) -> tuple[str, Any]:
        return PREFIX + name, self._variables.get(PREFIX + name, VARIABLES[PREFIX + name])

    def optional(self, name: str) -> str | None:
        variable, value = self.raw(name)
        return None if value is None else values.text(variable, value).strip() or None

    def required(self, name: str) -> str:
        value = self.optional(name)
        if value is None:
            raise NixlopsError(f"{PREFIX}{name} is empty")
        return value

    @property
    def start_timeout(self) -> int:
        return values.count(*self.raw("start_timeout"), 10, 10**6)

    @property
    def gpus(self) -> int | None:
        """How many GPUs the node must have; None takes what is there, and 0 does not look."""
        name, written = self.raw("gpus")
        words = {"auto": None, "none": 0}
        word = str(written).strip().lower()
        return words[word] if word in words else values.count(f"{name} (auto, none)", written)

    @property
    def smi_timeout(self) -> int:
        return values.count(*self.raw("smi_timeout"), 1, 120)

    @property
    def levels(self) -> Levels:
        return read_levels(*self.raw("checks"))

    @property
    def registry(self) -> str:
        """Without a scheme; empty if there is none."""
        return re.sub(r"^https?://", "", self.optional("registry") or "").rstrip("/")

    @property
    def steps(self) -> set[str]:
        name, written = self.raw("steps")
        by_number = {str(number): step for number, step in enumerate(_STEPS, start=1)}
        words = values.words(name, written)
        if not words:
            raise NixlopsError(f"{name} is empty; use any of {', '.join(_STEPS)}")
        return {by_number.get(word) or values.choice(name, word, _STEPS) for word in words}


def _endpoint(written: str) -> str:
    if "@" in written:
        raise NixlopsError("nixlops_etcd_endpoint has a user name; only certificates are supported")
    try:
        url = urlsplit(written if "://" in written else f"http://{written}")
        port = "" if url.port else ":2379"
        if url.scheme in ("http", "https") and url.hostname and url.path in ("", "/"):
            return f"{url.scheme}://{url.netloc}{port}"
    except ValueError:
        pass
    raise NixlopsError(f"nixlops_etcd_endpoint is {written!r}; use http://host:port or https://...")


def _read_config_file(path: str) -> dict[str, Any]:
    try:
        return tomllib.loads(paths.expanded(path).read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise NixlopsError(f"cannot read config_file {path} on the controller: {error}") from error


class Settings(Variables):
    def __init__(self, variables: Mapping[str, Any]) -> None:
        super().__init__(variables)
        self.secrets: dict[str, str] = {}
        self.hiding: set[str] = set()  # the variables that hold them
        self.is_elastic = "_nixlops_elastic" in variables  # set by elastic.yml
        self.launcher = values.choice(*self.raw("launcher"), _LAUNCHERS)
        profile = values.choice(*self.raw("pod_profile"), PROFILES)
        self.profile = PROFILES[profile if self.launcher == "kubernetes" else "tcp"]
        self.engine = values.choice(*self.raw("engine"), ["auto", "nixlbench", "probe"])
        self.runtime = values.choice(*self.raw("runtime"), ["auto", "etcd", "asio"])
        options = self._options(*self.raw("options"))
        self.entries = suites.expand(self._suite(), options, self.profile.backend)
        self.pairs = self._pairs()
        self.env = self.profile.env | self._environment(*self.raw("env"))
        self.criteria = criteria.read(
            {field.name: self.raw(field.name)[1] for field in fields(Criteria)}, PREFIX
        )
        self.fabric = self._fabric()
        self.overwrites_files = values.boolean(*self.raw("overwrite_files"))
        self.cuda = self._cuda()
        self.gpus, self.smi_timeout, self.levels  # noqa: B018 - checked before any node is touched
        self.port_range = self._port_range()
        self.etcd = self._etcd()
        self.pip_args = values.arguments(*self.raw("probe_pip_args"))
        timeout = self.optional("test_timeout")
        self.test_timeout = values.count(*self.raw("test_timeout"), 1, 10**6) if timeout else None

    @property
    def run_wide(self) -> dict[str, str]:
        """What must be the same on every host."""
        return {
            "nixlops_launcher": self.launcher,
            "nixlops_steps": repr(sorted(self.steps)),
            "nixlops_engine": self.engine,
            "nixlops_runtime": self.runtime,
            SUITE: repr(
                [
                    (sorted(entry.options.items()), sorted(entry.env.items()))
                    for entry in self.entries
                ]
            ),
            "nixlops_pairs": repr(self.pairs),
            **{PREFIX + name: repr(value) for name, value in vars(self.criteria).items()},
            "nixlops_baseline": repr(self.optional("baseline")),
            "nixlops_test_timeout": repr(self.test_timeout),
            "nixlops_etcd_endpoint": repr(self.etcd and self.etcd["endpoints"]),
        }

    def _hide(self, where: str, placeholder: str, value: Any) -> str:
        while self.secrets.setdefault(placeholder, value) != value:  # two values with one mark
            placeholder = placeholder.replace(">", "0>")
        self.hiding.add(where.split()[-1])
        return placeholder

    def _options(self, where: str, written: Any) -> dict[str, Any]:
        given = values.mapping(where, written)
        try:
            options = flags.normalise(given)
            # Read here, because nixlbench would drop its mistakes silently.
            if "config_file" in options:
                from_file = flags.normalise(_read_config_file(options.pop("config_file")))
                options = from_file | options
        except NixlopsError as error:
            raise NixlopsError(f"{where}: {error}") from error
        return {
            name: self._hide(where, f"<secret {name} of {where}>", value)
            if name in SECRET_FLAGS or URL_WITH_SECRET.search(str(value))
            else value
            for name, value in options.items()
        }

    def _environment(self, where: str, written: Any) -> dict[str, str]:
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

    def _suite(self) -> str | list[suites.Entry]:
        name, written = self.raw("suite")
        suite = values.structure(name, written)
        if not isinstance(suite, list | Mapping):
            return values.choice(name, suite, suites.SUITES)
        if not suite:
            raise NixlopsError(f"{name} lists no tests")
        entries = []
        for number, test in enumerate(suite if isinstance(suite, list) else [suite], start=1):
            where = f"test {number} of {name}"
            options = values.mapping(where, test)
            env = self._environment(where, options.pop("env", None))
            entries.append(suites.Entry(self._options(where, options), env))
        return entries

    def _pairs(self) -> Pairing:
        name, written = self.raw("pairs")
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

    def _fabric(self) -> Fabric:
        wanted = rails.read(*self.raw("rails"))
        if wanted:
            rails.check_suite(self.entries)
        rdma = criteria.automatic_or_boolean(*self.raw("expect_rdma"))
        return Fabric(
            expected_gb_s=criteria.rate(*self.raw("expected_gb_s")),
            expect_rdma=True if rdma is None and self.profile.rdma_resources else rdma,
            rails=wanted,
        )

    def _cuda(self) -> str | None:
        version = self.optional("cuda_version")
        if version and not re.fullmatch(r"[0-9]{1,2}(\.[0-9]+){0,2}", version):
            raise NixlopsError(f"{PREFIX}cuda_version is {version!r}; use a version such as 12.8")
        return version

    def _port_range(self) -> list[int] | None:
        name, written = self.raw("port_range")
        if not written:
            return None
        ends = values.structure(name, written)
        ends = ends if isinstance(ends, list) else re.split(r"[-:]", str(ends))
        ports = [values.count(name, end, 1, 65535) for end in ends]
        if len(ports) != 2 or ports[0] >= ports[1]:
            raise NixlopsError(f"{name} is {written!r}; use a range such as 30000-30100")
        return ports

    def _etcd(self) -> Access | None:
        name, written = self.raw("etcd_endpoint")
        listed = values.structure(name, written) or ""
        joined = ",".join(map(str, listed)) if isinstance(listed, list) else str(listed)
        access = Access(
            endpoints=[_endpoint(part) for part in re.split(r"[,;\s]+", joined) if part],
            ca_file=self.optional("etcd_ca_file"),
            cert_file=self.optional("etcd_cert_file"),
            key_file=self.optional("etcd_key_file"),
        )
        schemes = {endpoint.split(":")[0] for endpoint in access["endpoints"]}
        if len(schemes) > 1:
            raise NixlopsError(f"{name} mixes http and https")
        if (access["ca_file"] or access["cert_file"]) and schemes != {"https"}:
            raise NixlopsError(f"etcd certificates are set, but {name} is not an https:// URL")
        return access if schemes else None

    @property
    def named_files(self) -> list[str]:
        """The user's own files that storage tests are to use."""
        lists = (entry.options.get("filenames", "").split(",") for entry in self.entries)
        return sorted({name for names in lists for name in names if name})

    @property
    def etcd_uses_tls(self) -> bool:
        return self.etcd is not None and self.etcd["endpoints"][0].startswith("https:")
