"""Plans for an image that nobody has inspected. Its worker takes the first that fits."""

from collections.abc import Mapping

from ...module_utils.contract.layout import Candidate
from ...module_utils.contract.pairing import Pairing
from ...module_utils.contract.schedule import Case, Plan, PlanNode, Rail
from ...module_utils.errors import NixlopsError
from ..model.records import FORMAT
from ..settings.flags import AFTER_1_4, FLAGS
from ..settings.groups import Settings
from ..settings.tests import SUSPECTS
from . import offer, planner
from .cases import build_cases

# A flag that tells each generation: with ASIO, with storage tests that need no etcd, and neither.
_GENERATIONS = {"asio_port": AFTER_1_4, "gusli_client_name": (1, 0, 0), "backend": (0, 6, 1)}


def valid_cases(
    settings: Settings, engine: str, gpu_counts: set[int]
) -> dict[str | None, list[Case]]:
    """The suite's cases for each engine that could run them, by its flag. Raises if none could."""
    offers: dict[str | None, offer.Offer] = {}
    if engine != "probe":
        # A flag that the image lacks makes nixlbench fail, and say so.
        flags = frozenset(FLAGS).union(*(entry.options for entry in settings.tests.entries))
        offers |= {flag: offer.Nixlbench(flags, release) for flag, release in _GENERATIONS.items()}
    if engine != "nixlbench":
        offers[None] = offer.Probe()
    found, failures = {}, []
    for flag, at_hand in offers.items():
        try:
            found[flag] = build_cases(settings, [at_hand], gpu_counts)
        except NixlopsError as error:
            failures.append(error)
    if not found:
        raise failures[0]
    return found


def candidates(
    settings: Settings,
    engine: str,
    run_id: str,
    gpus_by_node: Mapping[str, int],
    pairs: Pairing,
    each_gpu: bool = False,
) -> list[Candidate]:
    """With `each_gpu`, every GPU is a rail, for which the backend takes the nearest NICs."""
    if settings.links.insists_on_rails or pairs == SUSPECTS:
        raise NixlopsError("rails and suspects are chosen by a controller, which a file lacks")
    if settings.is_kv:
        raise NixlopsError("hand-overs are timed and judged by a controller, which a file lacks")
    nodes = [PlanNode(name=name, gpus=n, engine_version="") for name, n in gpus_by_node.items()]
    for node in nodes if each_gpu and max(gpus_by_node.values()) > 1 else ():
        node["rails"] = [Rail(gpu=str(n), nic=None, cpus=None) for n in range(node["gpus"])]
    pairs = planner.pairing(pairs, len(nodes), gpus_by_node)
    found = []
    for flag, cases in valid_cases(settings, engine, set(gpus_by_node.values())).items():
        name = "nixlbench" if flag else "probe"
        plan = Plan(
            format=FORMAT, run_id=run_id, engine=name, nodes=nodes, pairs=pairs, cases=cases
        )
        planner.check_not_empty(plan)
        found.append(Candidate(flag=flag, plan=plan))
    return found
