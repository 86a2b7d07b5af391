"""All settings of one host.

A group is parsed when it is first used, so that a mistake in the suite does not stop a clean-up.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any, TypeVar

from ...module_utils.containers.build import FAKE_GPU
from ...module_utils.contract.workload import STORAGE_BACKENDS
from ..model.records import ElasticRequest
from ..model.traits import Traits
from . import rails, values
from .criteria import Criteria, Links, automatic_or_boolean
from .elastic import Elastic
from .engine import Engine, Network
from .etcd import Etcd
from .gpu_stack import GpuStack
from .images import FakeGpuImages, Images
from .kind import Kind
from .kv import suite as kv_suite
from .launch import Docker, Launch
from .load import Load
from .places import Cluster, Host, Output
from .pods import Pods
from .preflight import Preflight
from .profiles import AUTO, FOUND, PROFILES, TCP, Profile
from .slurm import Slurm
from .tests import SUSPECTS, Tests
from .toolkit import Toolkit
from .variables import PREFIX, Group, Variables

SUITE = "nixlops_suite or nixlops_options"  # among the run-wide settings
_SIDES = "nixlops_kv_prefill or nixlops_kv_decode"
_Group = TypeVar("_Group", bound=Group)


def _parsed(group: type[_Group]) -> "cached_property[_Group]":
    return cached_property(lambda settings: group.read(settings.variables))


class Settings:
    output = _parsed(Output)
    host = _parsed(Host)
    launch = _parsed(Launch)
    preflight = _parsed(Preflight)
    network = _parsed(Network)
    etcd = _parsed(Etcd)
    docker = _parsed(Docker)
    cluster = _parsed(Cluster)
    slurm = _parsed(Slurm)
    toolkit = _parsed(Toolkit)
    kind = _parsed(Kind)
    gpu_stack = _parsed(GpuStack)

    def __init__(self, variables: Mapping[str, Any], launchers: Mapping[str, Traits]) -> None:
        self.variables = Variables(variables)
        self._launchers = launchers
        # Playbooks and roles of ours set these.
        self.is_elastic = "_nixlops_elastic" in variables
        self.builds_fake_gpus = "_nixlops_builds_fake_gpus" in variables

    @cached_property
    def launcher(self) -> str:
        return values.choice(*self.variables.raw("launcher"), self._launchers)

    @cached_property
    def group(self) -> list[str]:
        return values.patterns(*self.variables.raw("group"))

    @property
    def traits(self) -> Traits:
        return self._launchers[self.launcher]

    @property
    def profile_name(self) -> str:
        """Until preflight has seen the nodes, `auto` stands for tcp."""
        name = self.launch.pod_profile if self.traits.in_pods else TCP
        return str(self.variables.given.get(FOUND, TCP)) if name == AUTO else name

    @property
    def profile(self) -> Profile:
        return PROFILES[self.profile_name]

    @property
    def is_kv(self) -> bool:
        """Known without reading the model."""
        suite = str(self.variables.raw("suite")[1])
        return not self.is_elastic and suite.strip().lower() == kv_suite.NAME

    @cached_property
    def engine(self) -> Engine:
        engine = Engine.read(self.variables)
        return replace(engine, name="probe") if self.is_kv and engine.name == "auto" else engine

    @cached_property
    def load(self) -> Load:
        """Hand-overs answer another question, so with them a pattern has to be asked for."""
        load = Load.read(self.variables)
        return replace(load, patterns=[]) if self.is_kv and load.patterns is None else load

    @cached_property
    def tests(self) -> Tests:
        return Tests.for_profile(self.variables, self.profile)

    @property
    def tests_links(self) -> bool:
        backends = {entry.options["backend"] for entry in self.tests.entries}
        return not (self.is_elastic or backends.issubset(STORAGE_BACKENDS))

    @property
    def wants_suspects(self) -> bool:
        """Those of the last run. Known before the tests are, since those inherit from it."""
        are_named = values.patterns(*self.variables.raw("suspects"))
        return not are_named and str(self.variables.raw("pairs")[1]).strip().lower() == SUSPECTS

    @cached_property
    def elastic(self) -> ElasticRequest | None:
        return Elastic.read(self.variables).request() if self.is_elastic else None

    @cached_property
    def criteria(self) -> Criteria:
        return Criteria.checked(self.variables)

    @cached_property
    def baseline(self) -> str | None:
        return values.optional(*self.variables.raw("baseline"))

    @cached_property
    def nvlink(self) -> bool | None:
        return automatic_or_boolean(*self.variables.raw("nvlink"))

    @cached_property
    def links(self) -> Links:
        links = Links.read(self.variables)
        if links.rails:
            links = replace(links, rails=rails.for_suite(links.rails, self.tests.entries))
        is_implied = links.expect_rdma is None and self.profile.rdma_resources
        return replace(links, expect_rdma=True) if is_implied else links

    @cached_property
    def images(self) -> Images:
        if self.builds_fake_gpus:
            return FakeGpuImages.read(self.variables, engine=FAKE_GPU)
        engine = "probe" if self.engine.name == "probe" else "nixlbench"
        return Images.read(self.variables, engine=engine)

    @cached_property
    def pods(self) -> Pods:
        return Pods.read(self.variables, profile=self.profile, with_gpus=self.preflight.gpus != 0)

    def check(self, *groups: str) -> None:
        """Parse these now, so that a mistake shows before anything changes."""
        for group in groups:
            getattr(self, group)

    @cached_property
    def run_wide(self) -> dict[str, str]:
        """What must be the same on every host. Runs store it, so its form must stay."""
        tests = self.tests
        suite = [(sorted(e.options.items()), sorted(e.env.items())) for e in tests.entries]
        return {
            "nixlops_launcher": self.launcher,
            "nixlops_steps": repr(sorted(self.launch.steps)),
            "nixlops_engine": self.engine.name,
            "nixlops_runtime": self.engine.runtime,
            SUITE: repr(suite),
            "nixlops_pairs": repr(tests.pairs),
            **{PREFIX + name: repr(value) for name, value in vars(self.criteria).items()},
            "nixlops_load": repr(self.load.patterns),
            "nixlops_rails_at_once": repr(self.load.rails_at_once),
            "nixlops_nvlink": repr(self.nvlink),
            "nixlops_baseline": repr(self.baseline),
            "nixlops_test_timeout": repr(tests.test_timeout),
            "nixlops_etcd_endpoint": repr(self.etcd.endpoints or None),
            **({"nixlops_suspects": repr(tests.suspects)} if tests.suspects else {}),
            **({_SIDES: repr((tests.kv.prefill, tests.kv.decode))} if tests.kv else {}),
        }
