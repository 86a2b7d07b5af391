"""The trends over the runs in a folder."""

from pathlib import Path

from ansible_collections.nixlops.bench.plugins.plugin_utils.analysis.history import of_folder
from ansible_collections.nixlops.bench.plugins.plugin_utils.model.history import History
from ansible_collections.nixlops.bench.plugins.plugin_utils.report import files

from .playbook import StrPath


def history(folder: StrPath = "results", *, output_dir: StrPath | None = None) -> History:
    """Each node's and rail's figures over the like runs in `folder`, and what has declined.

    Nothing is written unless `output_dir` is given, which gets history.html and history.json.
    """
    if output_dir is not None:
        files.check_replaceable(Path(output_dir), files.HISTORY)
    found = of_folder(Path(folder))
    if output_dir is not None:
        files.write_history(Path(output_dir), found)
    return found
