"""A history in words, alike on the page and in the terminal."""

from collections import defaultdict
from datetime import datetime

from ..model.history import Decline, History, PastRun, VersionChange
from ..model.text import listed, printable
from ..verdict.trend_fit import LEAST_RUNS
from .seating import natural

_MAX_DECLINES, _MAX_CHANGES = 10, 3
_SIDES = {"send": ", sending", "receive": ", receiving", "both": ""}


def day(run: PastRun) -> str:
    return f"{datetime.fromisoformat(run.created):%Y-%m-%d}"


def place_of(history: History, run_id: str) -> int:
    return [run.run_id for run in history.runs].index(run_id)


def day_of(history: History, run_id: str) -> str:
    return day(history.runs[place_of(history, run_id)])


def rail_name(rail: str) -> str:
    return f"rail {rail}" if rail.isdigit() else rail


def fleet_size(history: History) -> int:
    return len({trend.node for trend in history.trends})


def whom(history: History, nodes: list[str], limit: int = 4) -> str:
    if len(nodes) == fleet_size(history) > 1:
        return f"all {len(nodes)} nodes"
    return listed(sorted(nodes, key=natural), limit)


def span(history: History) -> str:
    first, last = day(history.runs[0]), day(history.runs[-1])
    return f"{len(history.runs)} run(s) of {fleet_size(history)} node(s), {first} to {last}"


def headline(history: History) -> str:
    if not history.is_judged:
        return f"Too few runs to judge: a trend needs {LEAST_RUNS}"
    count = len(history.declines)
    return f"{count} decline{'s' * (count > 1)}" if count else "No decline"


def subject(history: History, decline: Decline) -> str:
    rails = f", {listed(map(rail_name, decline.rails))}" if decline.rails else ""
    if decline.scope == "link":
        sender, receiver = decline.nodes
        way = "between {} and {}" if decline.side == "both" else "from {} to {}"
        return way.format(sender, receiver) + rails
    who = whom(history, decline.nodes)
    if decline.scope == "fleet" and len(decline.nodes) < fleet_size(history):
        who = f"{len(decline.nodes)} of {fleet_size(history)} nodes"
    return who + rails + _SIDES[decline.side]


def course(history: History, decline: Decline) -> str:
    lost, since = f"down {decline.percent:.1f}%", day_of(history, decline.since)
    if decline.shape == "step":
        is_rolled_out = len({change.run_id for change in decline.changes}) > 1
        return f"{lost} in one step {'each, from' if is_rolled_out else 'on'} {since}"
    runs = len(history.runs) - 1 - place_of(history, decline.since)
    when = "about" if decline.since != history.runs[0].run_id else "at least"
    return f"{lost} in a drift since {when} {since}, {decline.percent / runs:.2f}% a run"


def change_text(change: VersionChange) -> str:
    return f"{change.what} {change.before} to {change.after}"


def circumstances(decline: Decline) -> str:
    texts = listed(map(change_text, decline.changes), _MAX_CHANGES)
    if decline.shape == "step":
        told = f"Changed then: {texts}." if texts else "No version changed then."
    else:
        told = (
            f"Changed meanwhile, with no step: {texts}."
            if texts
            else "No version changed meanwhile."
        )
    if decline.scope == "link":
        told += " They were tested only against each other, so it may be either."
    return told


def left_out(history: History) -> dict[str, list[str]]:
    """By reason."""
    names = defaultdict(list)
    for name, reason in sorted(history.left_out.items()):
        names[reason].append(name)
    return names


def summary(history: History) -> str:
    lines = [f"{headline(history)}. {span(history)}."]
    for decline in history.declines[:_MAX_DECLINES]:
        what = f"{subject(history, decline)}: {course(history, decline)}"
        lines += [f"  {decline.scope:5}  {what}.", f"         {circumstances(decline)}"]
    if len(history.declines) > _MAX_DECLINES:
        lines.append(f"  The page has the other {len(history.declines) - _MAX_DECLINES}.")
    lines += (f"Left out, {why}: {listed(own, 3)}" for why, own in left_out(history).items())
    return "\n".join(printable(line).replace("\n", " ") for line in lines)
