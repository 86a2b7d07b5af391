"""The limit on kept runs. Whatever is in doubt stays."""

import ast
import contextlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from ...module_utils.errors import NixlopsError
from ..model.records import RunInfo
from ..model.stage import Stage
from . import runs
from .files import write_text
from .folder import LATEST, OUTPUTS, RunFolder

# A file for each run that was made in this output folder, and one for each that is a baseline.
# A copy of a run folder has its run.json, but brings none of these along.
_REGISTER = ".runs"
_BIN = "removing"
_DAY = 24 * 3600
_BASELINE_SECONDS = 30 * _DAY
_FURTHER_FILES = re.compile(
    r"run\.json|events\.jsonl?|progress\.log|cliques\.json"
    r"|(nodes/[^/]+|etcd)/((inspection|state|docker|pod)\.json|(container|pod)\.log"
    r"|(uname|nvidia-smi-topo|ibv_devinfo)\.txt)"
    r"|logs/[^/]+/attempt\d+/(rank\d+\.(json|stdout|stderr)|(abandoned|counters|flow)-[^/]+\.json)"
    r"|manifests/nixlbench-\w+\.yaml"
    r"|image/((recipe|x86_64|aarch64|hosts/[^/]+)\.json|(build|transfer)-\w+\.log)"
)
_HALF_WRITTEN = re.compile(r"(?<![^/])\.([^/]+)\.\d+$")
DAMAGE = (NixlopsError, OSError, LookupError, TypeError, ValueError, AttributeError, SyntaxError)
Runs = list[tuple[RunFolder, RunInfo]]


def _entry(run: RunFolder, suffix: str = "") -> Path:
    return run.path.parent / _REGISTER / f"{run.path.name}{suffix or '.token'}"


def _is_own(run: RunFolder) -> bool:
    with contextlib.suppress(*DAMAGE):
        info = run.info
        return info["run_id"] == run.path.name and _entry(run).read_text() == info["token"]
    return False


def note_own(run: RunFolder) -> None:
    with contextlib.suppress(OSError):  # the run then stays
        write_text(_entry(run), run.info["token"])


def _places(written: str, output_dir: Path) -> list[Path]:
    return [Path(os.path.expanduser(written)), output_dir / written]  # noqa: PTH111


def _around(paths: Iterable[Path]) -> set[Path]:
    """A link or a baseline may lead to a folder within a run."""
    targets = (Path(os.path.realpath(path)) for path in paths)
    return {folder for target in targets for folder in (target, *target.parents)}


def note_baseline(written: str, output_dir: Path) -> None:
    """Beside the baseline, which may be in another output folder. `latest` is another each time."""
    fixed = (place for place in _places(written, output_dir) if place.name != LATEST)
    for run in filter(_is_own, map(RunFolder, _around(fixed))):
        with contextlib.suppress(OSError):
            write_text(_entry(run, ".baseline"), "")


def _recent_baselines(every: Runs) -> set[Path]:
    """The runs that used them may be gone. The last one stays, however long ago that was."""
    marks = ((run.path, _entry(run, ".baseline")) for run, _ in every)
    used = {path: mark.stat().st_mtime for path, mark in marks if mark.exists()}
    since = max(used.values(), default=0) - _BASELINE_SECONDS
    return {path for path, when in used.items() if when >= since}


def _needed_by(run: RunFolder, info: RunInfo) -> Iterator[Path]:
    output_dir = run.path.parent
    if written := ast.literal_eval(info["settings"].get("nixlops_baseline", "None")):
        yield from _places(written, output_dir)
    if baseline := run.baseline:
        yield output_dir / baseline["run_id"]
    is_going_on = _is_going_on(run, info)
    # One that has taken nothing over yet stands for the run that it was to complete.
    if "resumes" in info and (is_going_on or not Stage.of(info).is_launched):
        yield Path(info["resumes"])
    if "suspects" in info and is_going_on:
        yield output_dir / info["suspects"]["run_id"]


def _is_going_on(run: RunFolder, info: RunInfo) -> bool:
    """A playbook on another machine or in another container cannot be seen, and gets a day."""
    if runs.has_other_controller(info):
        return True
    is_open = "controller" in info and info["controller"]["measures"]
    is_fresh = time.time() - (run.path / "run.json").stat().st_mtime < _DAY
    return is_open and is_fresh and not (run.path / "results.json").exists()


def _has_only_own_files(run: RunFolder) -> bool:
    known = {*OUTPUTS, *(path.name for path in vars(run).values() if path != run.path)}

    def is_own(folder: Path, start: str) -> bool:
        with os.scandir(folder) as entries:
            return all(fits(entry, start + entry.name) for entry in entries)

    def fits(entry: os.DirEntry[str], name: str) -> bool:
        if entry.is_dir(follow_symlinks=False):
            return is_own(Path(entry.path), f"{name}/")
        whole = _HALF_WRITTEN.sub(r"\1", name)
        return not entry.is_symlink() and bool(whole in known or _FURTHER_FILES.fullmatch(whole))

    return is_own(run.path, "")


def _is_idle(run: RunFolder, info: RunInfo) -> bool:
    has_leftovers = run.leftovers() or run.elsewhere() or run.etcd_file.exists()
    return not (has_leftovers or _is_going_on(run, info))


def _within_limit(own: Runs, count: int) -> set[Path]:
    """Runs that have measured nothing push out only their like."""
    measured = [(run, info) for run, info in own if runs.has_measured(info)]
    return {run.path for run, _ in (*own[:count], *measured[:count])}


def _surplus(
    output_dir: Path, count: int, current: Path, warn: Callable[[str], None]
) -> list[RunFolder]:
    every = runs.newest_first(output_dir)
    own = [(run, info) for run, info in every if _is_own(run)]
    links = filter(Path.is_symlink, output_dir.iterdir())
    staying = _within_limit(own, count) | _around([*links, current])
    old = {}
    for run, info in own:
        try:
            if run.path in staying or not _is_idle(run, info):
                continue
            if _has_only_own_files(run):
                old[run.path] = run
            else:
                warn(f"Run {run.path.name} stays, since it holds files that are not nixlops's.")
        except DAMAGE as error:
            warn(f"Run {run.path.name} stays, since it cannot be read: {error}")
    # A baseline's own baseline may go, or `latest` would chain all runs together.
    needed = (path for run, info in every if run.path not in old for path in _needed_by(run, info))
    in_use = _around(needed) | _recent_baselines(own)
    return [run for path, run in reversed(old.items()) if path not in in_use]


def remove_surplus(
    output_dir: Path,
    count: int,
    current: RunFolder,
    baseline: str | None,
    warn: Callable[[str], None],
) -> list[str]:
    """Returns the ids of the removed runs, the oldest first."""
    output_dir, removed = output_dir.resolve(), []
    named = _around(_places(baseline, output_dir) if baseline else ())
    bin_ = output_dir / _REGISTER / _BIN
    with runs.opening(output_dir):
        if bin_.resolve() != bin_:
            raise NixlopsError(f"{bin_} leads out of the output folder")
        surplus = _surplus(output_dir, count, current.path, warn)
        for run in (run for run in surplus if run.path not in named):
            try:
                # In one step, so that a kill leaves no half run. The next call empties the bin.
                bin_.mkdir(exist_ok=True)
                run.path.rename(bin_ / f"{run.path.name}.{time.time_ns()}")
                removed.append(run.path.name)
                _entry(run).unlink()
                _entry(run, ".baseline").unlink(missing_ok=True)
            except OSError as error:
                warn(f"Cannot remove run {run.path.name}: {error}")
        shutil.rmtree(bin_, ignore_errors=True)
        if bin_.exists():
            warn(f"Cannot empty {bin_}, which holds removed runs.")
    return removed
