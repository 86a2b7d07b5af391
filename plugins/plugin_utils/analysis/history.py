"""From the runs in a folder to a `History`: which can be compared, and their figures by run."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from statistics import median

from ...module_utils.errors import NixlopsError
from ..model.history import Digest, History, PastRun, Trend, VersionChange
from ..model.records import Baseline, RunInfo
from ..model.text import listed
from ..store import runs
from ..store.folder import RunFolder
from ..verdict import baseline, declines
from ..verdict.trend_fit import LEAST_RUNS
from . import digests

MAX_RUNS = 90
# The best of few tests is lower than that of many, and rails at once share their host.
_SETTINGS = ("nixlops_pairs", "nixlops_rails_at_once")
_DAMAGE = (
    NixlopsError,
    OSError,
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    RecursionError,
)


@dataclass
class _Run:
    name: str
    info: RunInfo
    digest: Digest
    case_names: dict[str, str] = field(default_factory=dict)  # in the newest like run

    @property
    def size(self) -> int:
        return len({figure.node for figure in self.digest.figures})

    def difference_from(self, other: "_Run") -> str | None:
        """If there is none, its cases get the other's names."""
        own, theirs = self.digest, other.digest
        reference = Baseline(
            run_id="", engine=theirs.engine, cases=theirs.cases, nodes={}, figures=[]
        )
        try:
            self.case_names = baseline.match(reference, own.engine, own.cases)
        except NixlopsError:
            return "another engine" if own.engine != theirs.engine else "other tests"
        if own.devices != theirs.devices:
            return "other rails"
        if own.blocks != theirs.blocks:
            return "another judged block size"
        for name in _SETTINGS:
            # A released run lacks the later settings.
            if len({run.info["settings"].get(name) for run in (self, other)} - {None}) > 1:
                return f"another {name}"
        return None


def _why_unfit(run: RunFolder, info: RunInfo) -> str | None:
    if "elastic" in info:
        return "an elastic run"
    if "suspects" in info:
        return "a check of single nodes"
    if runs.is_measuring(info):
        return "still going on"
    if not run.stage.is_launched:
        return "a preflight, or a run that did not start"
    if run.halted or not run.results_file.exists():
        return "not finished"
    return None


def _read(run: RunFolder) -> _Run | str:
    """Or why it is left out."""
    try:
        info = run.info
        if reason := _why_unfit(run, info):
            return reason
        datetime.fromisoformat(info["created"])
        found = _Run(run.path.name, info, digests.of_run(run))
        found.difference_from(found)
        found.digest.figures[:] = [f for f in found.digest.figures if 0 < f.gb_s < math.inf]
    except _DAMAGE:
        return "damaged, or of another format"
    return found if found.digest.figures else "no figure at a judged block size"


def _groups(folder: Path, left_out: dict[str, str]) -> list[list[_Run]]:
    """Of like runs. Both they and their runs come newest first."""
    for path in sorted(folder.iterdir()):
        if path.is_dir() and not path.is_symlink() and not path.name.startswith("."):
            left_out[path.name] = "no run of this nixlops"
    groups: list[list[_Run]] = []
    resumed = set()
    for stored, info in runs.newest_first(folder):
        name = stored.path.name
        if any(len(group) == MAX_RUNS for group in groups):
            left_out[name] = f"older than the latest {MAX_RUNS} runs"
            continue
        run = "resumed by a later run" if name in resumed else _read(stored)
        if name in resumed or isinstance(run, _Run):
            resumed.add(Path(str(info.get("resumes", ""))).name)
        if isinstance(run, str):
            left_out[name] = run
            continue
        left_out.pop(name, None)
        if like := next((own for own in groups if not run.difference_from(own[0])), None):
            like.append(run)
        else:
            run.difference_from(run)
            groups.append([run])
    return groups


def _chosen(groups: list[list[_Run]], left_out: dict[str, str]) -> list[_Run]:
    """A few runs with other settings do not displace those of every night."""
    chosen = max(groups, key=lambda group: min(len(group), LEAST_RUNS))
    for run in (run for group in groups if group is not chosen for run in group):
        left_out[run.name] = run.difference_from(chosen[0]) or "other tests"
    usual = median(run.size for run in chosen)
    left_out |= {run.name: "of few of the nodes" for run in chosen if 2 * run.size < usual}
    return [run for run in reversed(chosen) if run.name not in left_out]


def _trends(chosen: list[_Run]) -> list[Trend]:
    trends: dict[object, Trend] = {}
    peers: dict[Trend, Counter[str | None]] = defaultdict(Counter)
    for place, run in enumerate(chosen):
        for node, rail, direction, own_case, gb_s, line_gb_s, peer in run.digest.figures:
            if not (case := run.case_names.get(own_case)):
                continue
            key = (node, rail, direction, case)
            if key not in trends:
                trends[key] = Trend(*key, [None] * len(chosen))
            trend = trends[key]
            trend.gb_s[place], trend.line_gb_s = float(f"{gb_s:.6g}"), line_gb_s
            peers[trend][peer] += 1
    for trend, own in peers.items():
        [(trend.only_peer, _)] = own.most_common(1)
    return list(trends.values())


def _changes(chosen: list[_Run]) -> Iterator[VersionChange]:
    known: dict[tuple[str, str], str] = {}
    for run in chosen:
        nodes: dict[tuple[str, str, str], list[str]] = defaultdict(list)
        for node, versions in run.digest.nodes.items():
            for what, after in versions.items():
                if (before := known.get((node, what), after)) != after:
                    nodes[what, before, after].append(node)
                known[node, what] = after
        yield from (VersionChange(run.name, *change, own) for change, own in nodes.items())


def of_folder(folder: Path) -> History:
    if not folder.is_dir():
        raise NixlopsError(f"{folder} is no folder; name the one that holds the run folders")
    if RunFolder(folder).exists():
        raise NixlopsError(f"{folder} is one run; name the folder that holds the run folders")
    left_out: dict[str, str] = {}
    if not (groups := _groups(folder, left_out)):
        reasons = listed(f"{name}: {reason}" for name, reason in left_out.items())
        raise NixlopsError(f"{folder} holds no run with figures" + f" ({reasons})" * bool(reasons))
    chosen = _chosen(groups, left_out)
    past = [PastRun(run.name, run.info["created"], run.digest.status) for run in chosen]
    history = History(past, left_out, changes=list(_changes(chosen)), trends=_trends(chosen))
    declines.judge(history)
    return history
