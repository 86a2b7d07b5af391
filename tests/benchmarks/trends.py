"""How often the history names a decline, and how often wrongly. An argument sets the trials."""

import multiprocessing
import sys
from collections import Counter

from support.nights import Loss, Nights, name, named

from .figures import Figures

FIRST_SEED = 10_000  # apart from the seeds of the unit tests
ONE, SIX = ("gpu-1",), tuple(f"gpu-{number}" for number in range(6))
HEALTHY = {
    "noise 1%": {},
    "noise 0.3%": {"noise": 0.003, "weather": 0.002},
    "noise 2%, 5% dips": {"noise": 0.02, "weather": 0.01, "dips": 0.05},
    "8 runs": {"count": 8},
    "4 nodes x 1 rail": {"size": 4, "rails": 1},
}
_RAIL = ("rail", "drift", [*ONE], ["3"], "send")
_EVERYONE = Nights().nodes
# The fleet, what is to be named, and the least share of trials in which it must be.
FAULTY = {
    "a rail, 0.3% a night": ({"losses": [Loss(ONE, 3, "send", drift=0.003)]}, _RAIL, 0.95),
    "the same, noise 2%": (
        {"losses": [Loss(ONE, 3, "send", drift=0.003)], **HEALTHY["noise 2%, 5% dips"]},
        _RAIL,
        0,
    ),
    "a rail, 0.15% a night": ({"losses": [Loss(ONE, 3, "send", drift=0.0015)]}, _RAIL, 0),
    "a node, 0.3% a night": (
        {"losses": [Loss(ONE, drift=0.003)]},
        ("node", "drift", [*ONE], [], "both"),
        0.95,
    ),
    "the fleet, 0.3% a night": (
        {"losses": [Loss(drift=0.003)]},
        ("fleet", "drift", _EVERYONE, [], "both"),
        0.95,
    ),
    "six nodes, 4% at a new firmware": (
        {"losses": [Loss(SIX, since=20, step=0.04)], "upgrades": [(20, "NIC firmware", "2", SIX)]},
        ("node", "step", [*SIX], [], "both"),
        0.95,
    ),
}


def trial(arguments):
    fleet, wanted = arguments
    history = Nights(**fleet).history()
    nodes = {node for decline in history.declines for node in decline.nodes}
    if not wanted:
        return Counter(wrong=bool(nodes))
    is_dated = wanted[1] == "drift" or all(d.since == name(20) for d in history.declines)
    return Counter(
        found=nodes >= set(wanted[2]),
        exact=named(history) == [wanted] and is_dated,
        wrong=bool(nodes - set(wanted[2])),
    )


def main(count=100):
    count, figures = int(count), Figures()
    with multiprocessing.Pool() as pool:

        def total(fleet, wanted=None):
            seeds = range(FIRST_SEED, FIRST_SEED + count)
            trials = (({**fleet, "seed": seed}, wanted) for seed in seeds)
            return sum(pool.imap_unordered(trial, trials), Counter())

        for what, fleet in HEALTHY.items():
            figures.at_most(f"healthy, {what}: false alarms", total(fleet)["wrong"] / count, 0.03)
        for what, (fleet, wanted, least) in FAULTY.items():
            own = total(fleet, wanted)
            told = f"{what} (exactly {own['exact']}, with a healthy node {own['wrong']}): named"
            figures.at_least(told, own["found"] / count, least)
    return not figures.missed


if __name__ == "__main__":
    sys.exit(not main(*sys.argv[1:]))
