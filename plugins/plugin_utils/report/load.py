"""The load patterns' figures in words."""

from collections.abc import Iterator

from ..model.results import Load, Results, SwitchLoad
from ..model.text import show_rate
from ..verdict.speed import percent


def share_text(share: float | None) -> str:
    return "\u00b7" if share is None else percent(share)


def rate_text(gb_s: float | None) -> str:
    return "\u00b7" if gb_s is None else show_rate(gb_s)


def headline(results: Results) -> str | None:
    """The pattern that stands for the fabric."""
    return "bisection" if "bisection" in results.load else next(iter(results.load), None)


def _reached(load: Load) -> str:
    if load.share is not None:
        return f"{percent(load.share)} of line rate"
    return "no figure" if load.gb_s is None else f"{rate_text(load.gb_s)} GB/s"


def verdict_clause(results: Results) -> str:
    """For the last line, which must also say what has failed if no test has."""
    if not (pattern := headline(results)):
        return ""
    failed = [name for name, load in results.load.items() if load.status == "fail"]
    which = f"{pattern} failed" if pattern in failed else pattern
    others = "".join(f", {name} failed" for name in failed if name != pattern)
    return f"; {_reached(results.load[pattern])} under load ({which}{others})"


def summary(pattern: str, load: Load) -> str:
    parts = [f"{pattern}: {_reached(load)}"]
    if load.share is not None and load.gb_s is not None and load.line_gb_s:
        parts[0] += f" ({rate_text(load.gb_s)} of {rate_text(load.line_gb_s)} GB/s)"
    if load.floor is not None:
        parts.append(f"the floor is {percent(load.floor)}")
    if load.slowest_sender is not None:
        parts.append(f"the slowest sender got {percent(load.slowest_sender)} of its fair part")
    if failed := sum(flow.failed for flow in load.flows):
        parts.append(f"{failed} of {len(load.flows)} flows failed")
    return "; ".join(parts)


def switch_lines(load: Load) -> Iterator[str]:
    for switch in load.switches:
        yield f"{switch.name}: {share_text(switch.outward)} out, {share_text(switch.inward)} in"


def blamed(results: Results) -> set[str]:
    return {name for finding in results.findings for name in finding.switches}


def by_switch(results: Results) -> dict[str, dict[str, SwitchLoad]]:
    """Each switch's figures by pattern: first those that findings name, then the lowest."""
    found: dict[str, dict[str, SwitchLoad]] = {}
    for pattern, load in results.load.items():
        for switch in load.switches:
            found.setdefault(switch.name, {})[pattern] = switch

    def lowest(name: str) -> float:
        shares = (share for own in found[name].values() for share in (own.outward, own.inward))
        return min((share for share in shares if share is not None), default=1)

    named = blamed(results)
    return {name: found[name] for name in sorted(found, key=lambda n: (n not in named, lowest(n)))}
