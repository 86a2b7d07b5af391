"""The kind clusters of a machine and their GPUs, as text."""

import json
from collections.abc import Sequence
from typing import Any

from ....module_utils.kind.nodes import Summary
from ...model.text import printable, table


def clusters_text(clusters: Sequence[Summary]) -> str:
    rows = [("cluster", "made by", "workers", "stopped", "GPUs by node")]
    for cluster in clusters:
        gpus = " | ".join(",".join(requests) for requests in cluster["devices"].values())
        maker = "nixlops" if cluster["ours"] else "other"
        counts = str(cluster["workers"]), str(len(cluster["stopped"]))
        rows.append((cluster["name"], maker, *counts, gpus or "none"))
    return printable("\n".join(table(rows))) if clusters else "There is no kind cluster."


def gpus_text(nodes: Any) -> str:
    return json.dumps(nodes, indent=4)
