"""A run's forecast: from its plan, or from its settings while its nodes have not been seen."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from ...module_utils.contract import schedule
from ...module_utils.contract.pairing import SAMPLE, Pairing
from ...module_utils.contract.patterns import MAX_FLOW_BLOCK
from ...module_utils.contract.schedule import Case, Plan
from ..model.forecast import Forecast, Timings
from ..model.records import ElasticRequest, Inspection, RunInfo
from ..settings.groups import Settings
from ..settings.tests import SUSPECTS
from . import forecast, hand_overs, rates, unseen, work
from .forecast import Site
from .hand_overs import Sides
from .work import Work

_SAMPLE = f"{SAMPLE}4"  # as `nixlops_pairs=sample` is read
_FLOW_SECONDS = 0.75  # for which a flow's transfers are counted out
_ALL_ANEW = "as if no test of the resumed run were kept"


@dataclass(frozen=True)
class Request:
    """What both kinds of forecast start from."""

    settings: Settings
    run: RunInfo
    forks: int
    pairing: Pairing
    sides: Sides | None
    earlier: Timings
    notes: Sequence[str] = ()

    def pairs(self, pairing: Pairing, case: Case, present: Sequence[str]) -> Pairing:
        if self.sides and isinstance(pairing, str):
            return hand_overs.pairs(self.sides, pairing, case["effective"]["op_type"], set(present))
        return pairing

    def may_sample(self, whole: Forecast) -> bool:
        is_all = not self.settings.is_elastic and self.settings.tests.pairs == "all"
        return is_all and whole.nodes > 1 and forecast.is_long(whole)

    def site(self, engine: str, nodes: int, gpus: int, rails: int) -> Site:
        return Site(
            self.settings.traits,
            engine,
            nodes,
            gpus,
            rails,
            self.forks,
            self.run.get("criteria", {}).get("oversubscription", 1),
            notes=self.notes,
        )


def of_plan(request: Request, plan: Plan, inspections: Mapping[str, Inspection]) -> Forecast:
    gpus, names = max(n["gpus"] for n in plan["nodes"]), [n["name"] for n in plan["nodes"]]
    tests, loads = work.tests_of(plan), work.loads_of(plan)
    rails = max((node.get("rails", []) for node in plan["nodes"]), key=len)
    site = replace(
        request.site(plan["engine"], len(names), gpus, len(rails)),
        is_one_machine=rates.is_one_machine(plan, inspections),
        rates=rates.of_plan(plan, inspections),
        links={case["name"]: rates.links(case, rails) for case in plan["cases"]},
        kept=sum(last - first + 1 for first, last in plan.get("kept", ())),
    )
    whole = forecast.of_work([*tests, *loads], site, request.earlier)
    if not request.may_sample(whole):
        return whole
    sample: Plan = {**plan, "pairs": request.pairs(_SAMPLE, plan["cases"][0], names), "kept": []}
    return forecast.with_sample(whole, [*work.tests_of(sample), *loads], site, request.earlier)


@dataclass(frozen=True)
class Guess:
    """What the nodes are taken to be like."""

    engine: str
    nodes: int
    gpus: int
    rails: int
    turns: int  # that its rails take
    port_gb_s: float | None = None

    def __str__(self) -> str:
        hardware = f"{self.gpus or 'no'} GPU(s) and {self.rails} rail(s)"
        return f"assuming {self.nodes} node(s) with {hardware}, and the engine {self.engine}"


def _elastic_cases(request: ElasticRequest) -> Iterator[Case]:
    for kind in request["kinds"]:
        for name, phases in request["plans"].items():
            yield Case(
                name=f"elastic-{kind}-{name}",
                options={"kind": kind, "phases": phases},
                effective={"backend": "UCX"},
                env={},
                roles=["initiator"],
                runtime="none",
                rerun_runtime=None,
                timeout=request["timeout"],
                gpus={"initiator": 0},
                only_if=None,
                skip=None,
            )


def _cases(request: Request, guess: Guess) -> list[Case]:
    if elastic := request.run.get("elastic"):
        return list(_elastic_cases(elastic))
    cases = next(iter(unseen.valid_cases(request.settings, guess.engine, {guess.gpus}).values()))
    return [c for c in cases if not c["skip"] and max(c["gpus"].values()) <= guess.gpus]


def _ranks(case: Case) -> list[int]:
    return [case["roles"].count(role) for role in case["gpus"]]


def _tests(request: Request, guess: Guess, cases: Sequence[Case], pairs: Pairing) -> list[Work]:
    names, works = request.run["nodes"], []
    for case in cases:
        rails, turns = guess.rails, guess.turns
        if "kv" in case["effective"]:  # its ranks span the rails
            rails = turns = math.ceil(rails / max(_ranks(case)))
        own = request.pairs(pairs, case, names)
        works.append(work.unplanned(case, guess.nodes, own, rails, turns))
    return works


def _flow_case(model: Case, guess: Guess, gb_s: float) -> Case:
    block = min(model["effective"]["max_block_size"], MAX_FLOW_BLOCK)
    shape = {"start_block_size": block, "max_block_size": block, "start_batch_size": 1}
    shape |= {"warmup_iter": 0, "num_iter": math.ceil(_FLOW_SECONDS * gb_s * 1e9 / block)}
    effective = {name: value for name, value in model["effective"].items() if name != "kv"}
    runtime: schedule.Runtime = "direct" if guess.engine == "probe" else "asio"
    return {**model, "effective": effective | shape, "runtime": runtime}


def _loads(request: Request, guess: Guess, cases: Sequence[Case], site: Site) -> list[Work]:
    settings = request.settings
    model = next((case for case in cases if "target" in case["roles"]), None)
    if not model:
        return []
    pairs = settings.tests.pairs
    is_due = settings.criteria.judge_speed and isinstance(pairs, str) and pairs != SUSPECTS
    if not (is_due or settings.load.patterns):
        return []
    case = _flow_case(model, guess, forecast.rate_of(model, site, request.earlier).gb_s)
    return work.unplanned_loads(settings, case, guess.nodes, guess.rails, guess.turns)


def of_settings(request: Request, guess: Guess) -> Forecast:
    settings, cases = request.settings, _cases(request, guess)
    pairs = [] if settings.is_elastic else work.chosen_pairs(request.pairing, request.run)
    tests = _tests(request, guess, cases, pairs)
    given = settings.links.expected_gb_s
    rate = rates.Rate(given or guess.port_gb_s or 0, rates.GIVEN if given else rates.PORTS)
    paired = [case for case in cases if "target" in case["roles"]]
    site = replace(
        request.site(guess.engine, guess.nodes, guess.gpus, guess.rails),
        is_one_machine=guess.nodes == 1,
        rates={case["name"]: rate for case in paired if rate.gb_s},
        links={case["name"]: min(guess.rails, *_ranks(case)) for case in paired},
        notes=[str(guess), *[_ALL_ANEW] * ("resumes" in request.run), *request.notes],
    )
    loads = _loads(request, guess, cases, site)
    whole = forecast.of_work([*tests, *loads], site, request.earlier)
    if not request.may_sample(whole):
        return whole
    sample = [*_tests(request, guess, cases, _SAMPLE), *loads]
    return forecast.with_sample(whole, sample, site, request.earlier)
