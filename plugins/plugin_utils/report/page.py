"""report.html: one file that needs no network, and shows every text from a node as text."""

import base64
import contextlib
import functools
import gzip
import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import jinja2

from ..model.results import Results, TestResult
from ..model.text import listed
from ..store import forks
from ..store.folder import RunFolder
from . import (
    baseline,
    charts,
    heatmap,
    kv_plot,
    kv_tables,
    kv_words,
    load,
    signoff,
    terminal,
    timeline,
    warned,
)
from .checks import check_rows
from .details import Details
from .grades import CROWDED, Grades
from .map_frame import frame_of
from .seating import natural

_ASSETS = Path(__file__).with_name("assets")
# So many tests are in the page as they are. The others are packed, and unpacked on request.
_OPEN_TESTS, _OPEN_CROWDED = 200, 10
_OPEN_LOG_BYTES, _PACKED_LOG_BYTES = 64 << 10, 16 << 10
_MAX_ROWS, _MAX_PAIRS = 200, 24


def _pack(value: object) -> str:
    return base64.b64encode(gzip.compress(json.dumps(value).encode(), 6, mtime=0)).decode()


@contextlib.contextmanager
def _packing(tests: Sequence[TestResult], details: Details) -> Iterator[Iterator[tuple[str, str]]]:
    """By initiator, so that a browser unpacks only a small part at a time."""
    by_node: dict[str, list[TestResult]] = defaultdict(list)
    for test in tests:
        by_node[test.initiator or ""].append(test)

    def pack(node: str) -> tuple[str, str]:
        return node, _pack([details.of(test, _PACKED_LOG_BYTES) for test in by_node[node]])

    with forks.mapped(pack, [*by_node], len(tests)) as packed:
        yield packed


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


def template(name: str) -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_ASSETS),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    return environment.get_template(name)


@contextlib.contextmanager
def rendering(results: Results, run: RunFolder | None) -> Iterator[Iterator[str]]:
    """Gives the page's pieces. Meanwhile other cores pack the logs of a large run."""
    executed = [test for test in results.tests if test.status != "skipped"]
    grades = Grades(results)
    details = Details(results, run, grades)
    everything = sorted([*executed, *results.retests, *results.flows], key=grades.badness)
    shown = grades.worst(everything, _OPEN_TESTS, _OPEN_CROWDED)
    uncrowded = [test for test in executed if grades.of(test) != CROWDED]
    hand_overs = [test for test in executed if test.kv]
    maps = list(heatmap.heat_maps(results, grades))
    is_packed = len(everything) > len(shown) or not all(each.is_table for each in maps)
    script = (_ASSETS / "report.js").read_text(encoding="utf-8")
    fill = functools.partial(
        template("report.html.j2").generate,
        results=results,
        created=run.info["created"] if run else None,
        terminal=terminal,
        listed=listed,
        limit=_MAX_ROWS,
        grades=grades,
        warned=list(warned.lines(results.tests, grades)),
        crowded=len(executed) - len(uncrowded),
        signoff=signoff,
        sheet=signoff.SignOff(results, grades),
        load=load,
        maps=maps,
        frame_of=frame_of,
        pack=_pack,
        baseline=baseline,
        charts=list(charts.charts([test for test in uncrowded if not test.kv])),
        frame=charts,
        kv_words=kv_words,
        kv_tables=kv_tables,
        kv_plots=list(kv_plot.plots(results.kv)) if results.kv else [],
        kv_pairs=grades.worst(hand_overs, _MAX_PAIRS, crowded=_OPEN_CROWDED),
        hand_overs=len(hand_overs),
        timeline=timeline,
        elastic=[test for test in shown if test.elastic],
        skips=terminal.skips(results.tests),
        checks=list(check_rows(run.all_checks, len(run.info["nodes"]))) if run else [],
        versions=list(_versions(results)),
        anchors={test.id: number for number, test in enumerate(shown)},
        details=(details.of(test, _OPEN_LOG_BYTES) for test in shown),
        total=len(everything),
        open_crowded=_OPEN_CROWDED,
        every_node=sorted({n for test in everything for n in test.nodes or [""]}, key=natural),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with _packing(everything, details) as packed:
        yield fill(packed=packed if is_packed else None)
