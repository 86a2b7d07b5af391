"""Results for loose logs, which come without a plan, exit codes or retests."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ...module_utils.contract.workload import STORAGE_BACKENDS, target_verifies
from ...module_utils.errors import NixlopsError
from ...module_utils.logs.judge import SWEEP_FLAGS, Process, judge, shown_options
from ..model.results import Finding, RankResult, Results, TestResult
from ..model.text import listed
from ..results import diagnosis, route
from ..results.log_files import Finder
from ..results.sources import Source, groups
from ..settings.criteria import Criteria
from ..verdict import baseline
from ..verdict import judge as verdict
from ..verdict.speed import References
from .from_run import Overrides

_ROLE_WORDS = re.compile(r"initiator|target|client|server|rank[-_]?\d+", re.IGNORECASE)
_NO_INITIATOR = "no initiator's log is given; a target prints no table, even when all is well"
_GIVE_BOTH = "give the logs of all ranks of each test, in a folder of their own"


def _label(source: Source) -> str:
    return source.name.removeprefix(f"{source.files[0].parent}/")


def _is_leader(source: Source) -> bool:
    """Rank 0, which alone prints a table."""
    return bool(source.log.tables) or (source.log.role == "initiator" and not source.log.rank)


def _is_noise(source: Source) -> bool:
    """Such as a README beside the logs."""
    log = source.log
    has_trouble = log.failures or log.signatures or (log.marked_error and not source.is_bystander)
    return not (source.is_log or source.opened >= 0 or has_trouble)


def _is_quiet(source: Source) -> bool:
    """All that a healthy rank other than 0 shows is that it has started."""
    return bool(source.log.role) and not _is_leader(source) and not source.log.failures


def _grouped(sources: Iterable[Source], key: Callable[[Source], str]) -> dict[str, list[Source]]:
    found = defaultdict(list)
    for source in sources:
        found[key(source)].append(source)
    return found


def _stem(source: Source) -> str:
    return _ROLE_WORDS.sub("", source.name)


def _leaders_of(sources: Sequence[Source]) -> dict[Source, Source]:
    """Logs do not name their peer, so their names and their order must tell."""
    leaders = list(filter(_is_leader, sources))
    others = [source for source in sources if not _is_leader(source)]
    if len(leaders) == 1:
        [leader] = leaders
        behind = sources[sources.index(leader) :]
        later_runs = {s for s in behind if s.origin == leader.origin and not s.log.role}
        return {source: leader for source in others if source not in later_runs}
    found: dict[Source, Source] = {}
    if len({leader.origin for leader in leaders}) == 1:
        for own in _grouped((s for s in others if s.log.role), lambda s: s.origin).values():
            found.update(zip(own, leaders, strict=True) if len(own) == len(leaders) else ())
    namesakes = _grouped(leaders, _stem)
    return found | {s: named[0] for s in others if len(named := namesakes.get(_stem(s), [])) == 1}


def _other_ranks(leader: Source) -> int:
    """How many logs its test has beside its own."""
    options = leader.log.tables[0].config if leader.log.tables else {}
    counts = [str(options.get(f"num_{role}_dev", 1)) for role in ("initiator", "target")]
    if leader.log.is_alone or options.get("mode") == "MG":
        return 0 if leader.log.is_alone else 1
    return sum(int(count) if count.isdecimal() and len(count) < 9 else 1 for count in counts) - 1


def _orphans(groups: Sequence[Sequence[Source]]) -> list[Source]:
    """Ranks that no table speaks for. All that is left of a dead test may be its quiet target."""
    unplaced: list[Source] = []
    room: Counter[str] = Counter()  # by name, for ranks in other folders
    for sources in groups:
        leaders, quiet = list(filter(_is_leader, sources)), list(filter(_is_quiet, sources))
        present = _leaders_of(sources)
        places = {leader: _other_ranks(leader) for leader in leaders}
        strays = []
        for source in quiet:
            if places.get(present.get(source, source)):
                places[present[source]] -= 1
            else:
                strays.append(source)
        unplaced += strays[sum(places.values()) :]
        for leader, free in () if strays else places.items():
            room[_stem(leader)] += free
    orphans = []
    for source in unplaced:
        room[_stem(source)] -= 1
        orphans += [source] * (room[_stem(source)] < 0)
    return orphans


def _doubts(options: dict[str, object], has_target: bool) -> Iterator[str]:
    if not options.keys() >= set(SWEEP_FLAGS):
        yield "the log has no configuration block, so missing rows cannot be noticed"
    if target_verifies(options) and not has_target:
        yield "only the target checks a WRITE, and its log is not given"


def _test(sources: Sequence[Source], expect_rdma: bool) -> TestResult:
    """The first source is rank 0, if that is known."""
    tables = sources[0].log.tables
    options = shown_options(tables[0]) if tables else {}
    if "kv" in options:  # its row is the control of all ranks, which one link's rate would flatter
        raise NixlopsError(f"{sources[0].name} is of a KV-cache hand-over; give its run folder")
    reasons, notes = judge([Process(_label(s), s.log, None) for s in sources], options)
    if not tables and len(reasons) == 1:
        reasons += [f"{_label(s)} ends with: {s.log.last_line}" for s in sources if s.log.last_line]
    if sources[0].log.ends_in_row:
        reasons.append(f"{_label(sources[0])} is cut short in the middle of a row")
    if not reasons:
        unstarted = (source for source in sources[1:] if not source.log.role)
        reasons = [f"{_label(s)} holds no result, and no rank starts in it" for s in unstarted]
    roles = {source.log.role: source.log for source in reversed(sources) if source.log.role}
    doubts = list(_doubts(options, "target" in roles or sources[0].log.is_alone))
    test = TestResult(
        id=sources[0].name,
        status="failed" if reasons else "warn" if doubts else "pass",
        initiator=roles["initiator"].hostname if "initiator" in roles else None,
        target=roles["target"].hostname if "target" in roles else None,
        backend=options.get("backend"),
        op_type=options.get("op_type"),
        initiator_seg_type=options.get("initiator_seg_type"),
        target_seg_type=options.get("target_seg_type"),
        devices={role: log.device for role, log in roles.items() if log.device},
        engine="probe" if any(s.log.engine == "probe" for s in sources) else "nixlbench",
        reasons=reasons or doubts,
        notes=notes,
        is_storage=sources[0].log.is_alone or options.get("backend") in STORAGE_BACKENDS,
        rows=tables[0].rows if tables else [],
        ranks=[
            RankResult(s.log.hostname, s.log.role, None, [], list(map(str, s.files)), {}, s.excerpt)
            for s in sources
        ],
    )
    diagnosis.read_logs(test, ((_label(s), s.log.hostname, s.log) for s in sources))
    if test.passed and not test.is_storage:
        on_gpu, size = test.initiator_seg_type == "VRAM", test.rows[-1].block_size
        protocol = sources[0].log.protocols.chosen(str(test.op_type), on_gpu, size)
        route.note(test, [route.find(protocol, {"initiator": route.End()}, payload=1)])
        route.check(test, expect_rdma, pinned=None)
    return test


def _tests(sources: Sequence[Source], expect_rdma: bool) -> Iterator[tuple[TestResult, Source]]:
    ranks = {source: [source] for source in sources if _is_leader(source)}
    strays: list[Source] = []
    leaders = _leaders_of(sources)
    for source in sources:
        if source not in ranks:
            (ranks[leaders[source]] if source in leaders else strays).append(source)
    troubled = [source for source in strays if not _is_quiet(source)]
    shows_failure = any(source.log.failures for source in troubled)
    for leader, own in ranks.items():
        test = _test(own, expect_rdma)
        if shows_failure and len(own) == 1 and test.passed:
            test.doubt("a log that may be its target's shows a failure")
        yield test, leader
    if troubled:
        yield _test(troubled if ranks else strays, expect_rdma), troubled[0]


def _name_case(test: TestResult, leader: Source, cases: dict[str, dict[str, str]]) -> None:
    if not leader.log.tables:
        return
    parameters = baseline.parameters(leader.log.tables[0].config)
    known = next((name for name, other in cases.items() if other == parameters), None)
    parts = (test.backend, test.op_type, test.initiator_seg_type, test.target_seg_type)
    test.case = known or "-".join([f"{len(cases) + 1:02d}", *map(str, filter(None, parts))]).lower()
    cases[test.case] = parameters


def _fleets(cases: dict[str, dict[str, str]]) -> dict[str, str]:
    """The logs of one test on each of a node's NICs should be equally fast."""
    return {
        name: repr({**shown, "device_list": shown.get("device_list", "").count(",")})
        for name, shown in cases.items()
    }


def analyze_logs(paths: Sequence[Path], overrides: Overrides) -> Results:
    results, finder = Results("logs", "error", None, [], [], []), Finder()
    found = list(groups(paths, finder))
    noise = {source: None for sources in found for source in sources if _is_noise(source)}
    if len(noise) == sum(map(len, found)):
        noise = {}  # then that is what has become of the logs
    if ignored := [*(source.name for source in noise), *finder.passed_over]:
        results.coverage.append(f"Ignored, with no sign of a benchmark: {listed(ignored)}.")
    found = [[source for source in group if source not in noise] for group in found]
    for sources in found:
        for test, leader in _tests(sources, bool(overrides.expect_rdma)):
            _name_case(test, leader, results.cases)
            results.tests.append(test)
    results.engine = results.tests[0].engine if results.tests else None
    gaps = []
    if not results.tests:
        gaps = [Finding("inconclusive", [], _NO_INITIATOR, _GIVE_BOTH)]
    elif all(test.passed for test in results.tests) and (orphans := _orphans(found)):
        message = f"{listed(source.name for source in orphans)}: {_NO_INITIATOR}"
        gaps = [Finding("inconclusive", [], message, _GIVE_BOTH)]
    results.coverage.append(
        "Judged from logs alone: no exit codes are known, and nothing is retested."
    )
    rate = overrides.expected_gb_s
    references = References(
        overrides.applied_to(Criteria.of({})),
        {None: rate} if rate else {},
        fleets=_fleets(results.cases),
    )
    verdict.judge(results, verdict.Brief(references, overrides.baseline, gaps=gaps, is_run=False))
    return results
