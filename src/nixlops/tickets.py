"""One finding, packed for a vendor."""

from pathlib import Path

from ansible_collections.nixlops.bench.plugins.module_utils.contract.names import slug
from ansible_collections.nixlops.bench.plugins.module_utils.errors import NixlopsError
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis import given
from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.from_run import Overrides
from ansible_collections.nixlops.bench.plugins.plugin_utils.store import runs
from ansible_collections.nixlops.bench.plugins.plugin_utils.store.folder import RunFolder

from .playbook import StrPath


def _find(run: StrPath | None, output_dir: Path) -> RunFolder:
    if run is None:
        found = runs.last_with_results(output_dir)
    else:
        found = next(filter(RunFolder.exists, map(RunFolder, (Path(run), output_dir / run))), None)
    if not found:
        missing = f"{output_dir} holds no run with results" if run is None else f"{run} is no run"
        raise NixlopsError(f"{missing}; give a run's folder, or see --output-dir")
    return RunFolder(found.path.resolve())


def _create(path: Path, content: bytes) -> None:
    try:
        file = path.open("xb")
    except FileExistsError:
        raise NixlopsError(f"{path} exists; remove it, or name another file with --to") from None
    except OSError as error:
        raise NixlopsError(f"cannot write {path}: {error.strerror}") from error
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()
        raise


def ticket(
    run: StrPath | None = None,
    *,
    node: str | None = None,
    finding: int | None = None,
    to: StrPath = ".",
    output_dir: StrPath = "results",
) -> Path:
    """Pack one finding of a run for a vendor, and return the path of the archive.

    `run` is a run's folder, or its id in `output_dir`; by default the latest with results. `node`
    or `finding`, a number from 1, chooses among several. `to` is a new file, or a folder.
    """
    # Only here, since it takes a quarter of every command's start.
    from ansible_collections.nixlops.bench.plugins.plugin_utils.report.ticket import (
        archive,
        subject,
    )

    folder = _find(run, Path(output_dir))
    number, chosen = subject.choose(
        folder, given.analyze([folder.path], Overrides()), node, finding
    )
    packing, named = archive.Ticket(folder, chosen), chosen.finding.nodes
    about = slug(named[0]) if len(named) == 1 else chosen.finding.kind
    name = f"ticket-{packing.created:%Y%m%dT%H%M%SZ}-{number}-{about}"
    path = Path(to) / f"{name}.tar.gz" if Path(to).is_dir() else Path(to)
    _create(path, packing.packed(name))
    return path
