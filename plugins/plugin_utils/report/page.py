"""report.html: one file that needs no network, and shows every text from a node as text."""

import base64
import contextlib
import gzip
import hashlib
import json
import shlex
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import jinja2

from ...module_utils.contract.masking import Secrets
from ...module_utils.errors import NixlopsError
from ..model.results import RankResult, Results, TestResult
from ..model.text import listed
from ..results.attempts import secrets_of
from ..results.diagnosis import signatures
from ..store.files import read_json
from ..store.folder import RunFolder
from ..verdict.speed import shortfall
from . import charts, heatmap, terminal, timeline
from .checks import check_rows

_EVIDENCE = {
    "ucx": "UCX's own tables",
    "counters": "the port counters",
    "provider": "FI_PROVIDER and the node's layout",
}
_ASSETS = Path(__file__).with_name("assets")
# So many tests are in the page as they are. The others are packed, and unpacked on request.
_OPEN_TESTS = 200
_OPEN_LOG_BYTES, _PACKED_LOG_BYTES = 64 << 10, 16 << 10
_MAX_ROWS = 200


def _ends_of(path: Path, limit: int, secrets: Secrets) -> str:
    try:
        with path.open("rb") as log:
            data = log.read(limit + 1)
            if len(data) > limit:
                size = log.seek(-limit // 2, 2) + limit // 2
                gap = f"\n[{size - limit} bytes left out]\n".encode()
                # Whole lines, so that no secret loses the label by which it is masked.
                data = (
                    data[: limit // 2].rpartition(b"\n")[0] + gap + log.read().partition(b"\n")[2]
                )
    except OSError as error:
        return f"[cannot be read: {error.strerror}]"
    return secrets.mask(data.decode(errors="replace"))


def _secrets(run: RunFolder, log: str) -> Secrets:
    with contextlib.suppress(NixlopsError):
        return secrets_of([read_json((run.path / log).with_suffix(".json"), {})])
    return Secrets({})


def _rank_texts(rank: RankResult, run: RunFolder | None, limit: int) -> Iterator[tuple[str, str]]:
    who = f"{rank.role or 'rank'} on {rank.node}" if rank.node else rank.role or "log"
    if rank.command:
        settings = (f"{name}={shlex.quote(value)}" for name, value in rank.env.items())
        ending = "unknown" if rank.exit_code is None else rank.exit_code
        yield f"{who}: command, exit code {ending}", " ".join([*settings, shlex.join(rank.command)])
    if run is None:
        yield f"{who}: {', '.join(rank.logs)}", rank.excerpt or ""
    for name in rank.logs if run else ():
        assert run is not None
        yield (
            f"{who}: {name.rpartition('.')[2]}",
            _ends_of(run.path / name, limit, _secrets(run, name)),
        )


def _details(test: TestResult, run: RunFolder | None, limit: int) -> dict[str, Any]:
    lines = [*test.reasons, *test.notes]
    if test.status == "pass" and test.speed and test.speed.share is not None:
        lines.insert(0, shortfall(test.speed))
    if test.route:
        devices = " to ".join(test.devices.values())
        source = _EVIDENCE[test.route.evidence]
        lines.append(f"path: {test.transport}, {devices}, as {source} show")
    known = (signatures()[name] for name in test.signatures)
    lines += [f"harmless: {entry.cause}" for entry in known if entry.level == "harmless"]
    texts = [text for rank in test.ranks for text in _rank_texts(rank, run, limit)]
    return {
        "id": test.id,
        "status": test.status,
        "nodes": test.nodes,
        "lines": lines,
        "texts": texts,
    }


def _packed(tests: Sequence[TestResult], run: RunFolder | None) -> Iterator[tuple[str, str]]:
    """By initiator, so that a browser unpacks only a small part at a time."""
    by_node: dict[str, list[TestResult]] = defaultdict(list)
    for test in tests:
        by_node[test.initiator or ""].append(test)
    for node, own in by_node.items():
        text = json.dumps([_details(test, run, _PACKED_LOG_BYTES) for test in own])
        yield node, base64.b64encode(gzip.compress(text.encode(), 6, mtime=0)).decode()


def _versions(results: Results) -> Iterator[tuple[str, str, str]]:
    nodes: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node, versions in results.nodes.items():
        for entry in versions.items():
            nodes[entry].append(node)
    for (what, version), names in sorted(nodes.items()):
        yield (
            what,
            version,
            f"all {len(names)}" if len(names) == len(results.nodes) > 1 else listed(names),
        )


def render(results: Results, run: RunFolder | None) -> Iterator[str]:
    executed = [test for test in results.tests if test.status != "skipped"]
    everything = sorted(executed + results.retests, key=heatmap.badness)
    shown = everything[:_OPEN_TESTS]
    script = (_ASSETS / "report.js").read_text(encoding="utf-8")
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    yield from environment.get_template("report.html.j2").generate(
        results=results,
        created=run.info["created"] if run else None,
        terminal=terminal,
        listed=listed,
        limit=_MAX_ROWS,
        maps=list(heatmap.heat_maps(results.tests, list(results.nodes))),
        charts=list(charts.charts(executed)),
        frame=charts,
        timeline=timeline,
        elastic=[test for test in shown if test.elastic],
        skips=terminal.skips(results.tests),
        checks=list(check_rows(run.all_checks, len(run.info["nodes"]))) if run else [],
        versions=list(_versions(results)),
        anchors={test.id: number for number, test in enumerate(shown)},
        details=(_details(test, run, _OPEN_LOG_BYTES) for test in shown),
        total=len(everything),
        packed=_packed(everything, run) if len(everything) > len(shown) else None,
        every_node=list(dict.fromkeys(node for test in everything for node in test.nodes or [""])),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
