"""The runs in an output folder: which one a user means, and which are still going on."""

import contextlib
import fcntl
import multiprocessing
import os
from collections.abc import Collection, Iterator
from pathlib import Path

from ...module_utils.errors import NixlopsError
from ..model.records import Controller, RunInfo
from ..model.stage import Stage
from ..model.text import listed
from .folder import LATEST, RunFolder, checked_id


def _identity(pid: int) -> str | None:
    """None once the process has ended."""
    try:
        state, *fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return None
    return None if state == "Z" else f"{boot} {pid} {fields[18]}"


def this_controller(measures: bool) -> Controller:
    """Ansible runs each task in a fork of the playbook's process."""
    playbook = multiprocessing.parent_process()
    pid = playbook.pid if playbook and playbook.pid else os.getpid()
    return Controller(identity=_identity(pid) or "", pid=pid, measures=measures)


def has_other_controller(info: RunInfo) -> bool:
    """Whether the playbook that opened the run is another one, and still at work."""
    controller = info.get("controller")
    if not controller or controller["pid"] == this_controller(False)["pid"]:
        return False
    return _identity(controller["pid"]) == controller["identity"]


def is_measuring(info: RunInfo) -> bool:
    """Under another playbook."""
    is_over = Stage.of(info) == Stage.FINISHED
    return has_other_controller(info) and info["controller"]["measures"] and not is_over


def newest_first(output_dir: Path) -> list[tuple[RunFolder, RunInfo]]:
    found = []
    for record in output_dir.glob("*/run.json"):
        with contextlib.suppress(NixlopsError, OSError, LookupError):
            if not record.parent.is_symlink():
                run = RunFolder(record.parent.resolve())
                info = run.info
                found.append(((str(info["created"]), record.stat().st_mtime), run, info))
    return [(run, info) for _, run, info in sorted(found, key=lambda e: e[0], reverse=True)]


def has_measured(info: RunInfo) -> bool:
    return Stage.of(info).is_launched and "elastic" not in info


def last_benchmark(output_dir: Path) -> RunFolder | None:
    """`latest` may be a preflight, an elastic test, or an attempt that was refused."""
    latest = RunFolder((output_dir / LATEST).resolve())
    if latest.exists() and has_measured(latest.info):
        return latest
    return next((run for run, info in newest_first(output_dir) if has_measured(info)), None)


def last_with_results(output_dir: Path) -> RunFolder | None:
    found = (run for run, _ in newest_first(output_dir) if (run.path / "results.json").exists())
    return next(found, None)


def last_measured(path: Path) -> Path:
    """As a baseline, the link `latest` stands for the last run with figures."""
    run = last_benchmark(path.parent) if path.name == LATEST and path.is_symlink() else None
    return run.path if run else path


def latest_has_launched(output_dir: Path) -> bool:
    with contextlib.suppress(NixlopsError):
        return RunFolder.find(output_dir, None).stage.is_launched
    return False


def last_launched(output_dir: Path) -> RunFolder:
    """Not a preflight that has come after it."""
    latest = RunFolder.find(output_dir, None)
    if latest.stage.is_launched or latest.holders():
        return latest
    return next((run for run, _ in newest_first(output_dir) if run.stage.is_launched), latest)


def abandoned(output_dir: Path) -> list[RunFolder]:
    """The runs that have left something behind, and whose controller is gone."""
    runs = newest_first(output_dir)
    return [run for run, info in runs if not has_other_controller(info) and run.holders()]


def to_clean_up(output_dir: Path) -> RunFolder:
    last = last_launched(output_dir)
    return last if last.holders() else next(iter(abandoned(output_dir)), last)


@contextlib.contextmanager
def opening(output_dir: Path) -> Iterator[None]:
    """Only one playbook at a time may look for other runs and open its own."""
    output_dir.mkdir(parents=True, exist_ok=True)
    path = output_dir / ".lock"
    # NFS locks only a file that is open for writing, and this one may be another user's.
    with path.open("r" if path.exists() and not os.access(path, os.W_OK) else "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def check_alone(output_dir: Path, run_id: str | None, nodes: Collection[str]) -> None:
    """Of the runs in this folder. Those of other folders and controllers show on the nodes."""
    for run, info in newest_first(output_dir):
        if not has_other_controller(info):
            continue
        first = f"run {info['run_id']} is going on (process {info['controller']['pid']})"
        if run_id and checked_id(run_id) == run.path.name:
            raise NixlopsError(f"{first}; wait for it, or choose another nixlops_run_id")
        if is_measuring(info) and (shared := sorted(set(nodes).intersection(info["nodes"]))):
            raise NixlopsError(
                f"{first} on {listed(shared)}, and two runs would spoil each other's figures; "
                "wait for it, or stop it"
            )


def is_finished(output_dir: Path, run_id: str, token: str) -> bool:
    """Its workers may be there until clean-up, but they get no more tests."""
    with contextlib.suppress(NixlopsError):
        info = RunFolder.find(output_dir, run_id).info
        return info["token"] == token and Stage.of(info) == Stage.FINISHED
    return False
